// Pitched 3D memory, stream-ordered allocation, and a launch with its own events.
#include <hip/hip_ext.h>

#include "check.h"

const size_t WIDTH = 37, HEIGHT = 5, DEPTH = 4;

__global__ void add_position(hipPitchedPtr volume) {
  char *slice = (char *)volume.ptr + blockIdx.y * volume.pitch * volume.ysize;
  slice[blockIdx.x * volume.pitch + threadIdx.x] += threadIdx.x + blockIdx.x + blockIdx.y;
}

__global__ void store(unsigned *target, unsigned value) { *target = value; }

void copy_box(hipPitchedPtr to, hipPos to_at, hipPitchedPtr from, hipPos from_at, hipExtent box, hipMemcpyKind kind) {
  hipMemcpy3DParms copy = {};
  copy.dstPtr = to, copy.dstPos = to_at, copy.srcPtr = from, copy.srcPos = from_at;
  copy.extent = box, copy.kind = kind;
  CHECK(hipMemcpy3D(&copy));
}

int main() {
#if HIP_VERSION_MAJOR >= 6
  CHECK(hipDeviceSetCacheConfig(hipFuncCachePreferShared));
#endif
  CHECK(hipFuncSetCacheConfig((const void *)store, hipFuncCachePreferL1));
  hipSharedMemConfig banks;
  CHECK(hipDeviceGetSharedMemConfig(&banks));
  EXPECT(banks == hipSharedMemBankSizeFourByte);

  const hipExtent whole = make_hipExtent(WIDTH, HEIGHT, DEPTH), box = make_hipExtent(10, 3, 2);
  hipPitchedPtr volume;
  CHECK(hipMalloc3D(&volume, whole));
  CHECK(hipMemset3D(volume, 7, whole));
  std::vector<char> source = random_below<char>(WIDTH * HEIGHT * DEPTH, 50), result(source.size());
  auto on_host = [](std::vector<char> &bytes) { return make_hipPitchedPtr(bytes.data(), WIDTH, WIDTH, HEIGHT); };
  copy_box(volume, make_hipPos(20, 2, 1), on_host(source), make_hipPos(3, 1, 2), box, hipMemcpyHostToDevice);

  hipEvent_t start, stop;
  float elapsed = -1;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  hipExtLaunchKernelGGL(add_position, dim3(HEIGHT, DEPTH), dim3(WIDTH), 0, nullptr, start, stop, 0, volume);
  CHECK(hipEventSynchronize(stop));
  CHECK(hipEventElapsedTime(&elapsed, start, stop));
  EXPECT(elapsed > 0);

  copy_box(on_host(result), make_hipPos(0, 0, 0), volume, make_hipPos(0, 0, 0), whole, hipMemcpyDeviceToHost);
  expect_equal("volume", result, tabulate<char>(result.size(), [&](size_t i) {
                 size_t x = i % WIDTH, y = i / WIDTH % HEIGHT, z = i / WIDTH / HEIGHT;
                 bool in_box = x - 20 < box.width && y - 2 < box.height && z - 1 < box.depth;
                 return (in_box ? source[x - 17 + WIDTH * (y - 1 + HEIGHT * (z + 1))] : 7) + x + y + z;
               }));
  CHECK(hipFree(volume.ptr));

  hipStream_t stream;
  unsigned *results;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipHostMalloc(&results, 8 * sizeof *results));
  for (unsigned round = 0; round < 8; round++) {
    unsigned *word;
    CHECK(hipMallocAsync((void **)&word, sizeof *word, stream));
    store<<<1, 1, 0, stream>>>(word, round);
    CHECK(hipMemcpyAsync(results + round, word, sizeof *word, hipMemcpyDeviceToHost, stream));
    CHECK(hipFreeAsync(word, stream));
  }
  CHECK(hipStreamSynchronize(stream));
  for (unsigned round = 0; round < 8; round++) EXPECT(results[round] == round);
  return pass("volumes");
}
