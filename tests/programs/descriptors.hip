// Prints the descriptors of many textures and surfaces. It launches nothing.
#include "../clients/check.h"

// An image's address is given as its distance from `memory`.
void print(const char *name, int number, const void *object, int count, const void *memory, bool is_buffer) {
  std::vector<uint32_t> words((const uint32_t *)object, (const uint32_t *)object + count);
  uint64_t address = is_buffer ? words[0] | uint64_t(words[1] & 0xffff) << 32
                               : (words[0] | uint64_t(words[1] & 0xff) << 32) << 8;
  words[0] = memory ? address - (uint64_t)memory : 0;
  words[1] &= is_buffer ? ~0xffff : ~0xff;
  // AMD's arrays are tiled, which shows in the swizzle mode alone at these widths.
  if (!memory) words[3] &= ~(31 << 20);
  printf("%s %d:", name, number);
  for (uint32_t word : words) printf(" %08x", word);
  printf("\n");
}

// Nothing reads the sampler of a texture in linear memory.
void describe(const char *name, int number, const hipResourceDesc &resource, const hipTextureDesc &how, void *memory) {
  hipTextureObject_t object;
  const bool is_buffer = resource.resType == hipResourceTypeLinear;
  hipError_t made = hipCreateTextureObject(&object, &resource, &how, nullptr);
  if (made) return (void)printf("%s %d: %s\n", name, number, hipGetErrorName(made));
  print(name, number, object, is_buffer ? 11 : 16, memory, is_buffer);
  CHECK(hipDestroyTextureObject(object));
}

int main() {
  char *memory;
  CHECK(hipMalloc(&memory, 1 << 20));
  hipResourceDesc line = {hipResourceTypeLinear}, plane = {hipResourceTypePitch2D};
  int number = 0;
  for (auto kind : {hipChannelFormatKindUnsigned, hipChannelFormatKindSigned, hipChannelFormatKindFloat})
    for (int bits : {8, 16, 32})
      for (int channels : {1, 2, 4})
        for (int reading = 0; reading < 3; reading++) {
          hipChannelFormatDesc format = {bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 2 ? bits : 0, kind};
          hipTextureDesc how = {};
          how.readMode = hipTextureReadMode(reading > 0), how.sRGB = reading == 2;
          line.res.linear = {memory + 512, format, 4096};
          plane.res.pitch2D = {memory + 256, format, 39, 7, 1024};
          describe("linear", number, line, how, memory);
          describe("pitched", number++, plane, how, memory);
        }

  plane.res.pitch2D = {memory, hipCreateChannelDesc<unsigned char>(), 16383, 33, 16384};
  for (int choice = 0; choice < 16; choice++) {
    hipTextureDesc how = {};
    for (auto &mode : how.addressMode) mode = hipTextureAddressMode(choice & 3);
    how.filterMode = hipTextureFilterMode(choice >> 2 & 1), how.normalizedCoords = choice >> 3;
    describe("sampler", choice, plane, how, memory);
  }

  const hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  const hipExtent shapes[] = {{256, 0, 0}, {256, 5, 0}, {256, 5, 3}, {256, 0, 3}, {256, 5, 3}};
  for (int shape = 0; shape < 5; shape++) {
    hipResourceDesc resource = {hipResourceTypeArray};
    unsigned flags = hipArraySurfaceLoadStore | (shape < 3 ? 0 : hipArrayLayered);
    hipError_t made = hipMalloc3DArray(&resource.res.array.array, &format, shapes[shape], flags);
    printf("array %d: %s\n", shape, hipGetErrorName(made));
    describe("array's texture", shape, resource, {}, nullptr);
    hipSurfaceObject_t surface;
    made = hipCreateSurfaceObject(&surface, &resource);
    if (made) printf("surface %d: %s\n", shape, hipGetErrorName(made));
    else print("surface", shape, surface, 11, nullptr, false);
  }
  fflush(stdout);
  _Exit(0);
}
