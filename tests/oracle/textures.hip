// Texture and surface objects, texture references, and mipmaps.
#include "transfer.h"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

const hipChannelFormatDesc FLOAT = hipCreateChannelDesc<float>();
texture<float, 2> declared;
texture<float, 1> declared_line;

// HIP's headers declare no such type, but the compiler registers any variable of one as a surface.
template <class T, int dimensions> struct __attribute__((device_builtin_surface_type)) surface : surfaceReference {};
surface<void, 2> declared_surface;

SECTION(registered_surface) {
  size_t size = 0;
  CODE(hipGetSymbolSize(&size, &declared_surface));
  VALUE(size);
}

__global__ void read_declared(float *out) { *out = tex2D(declared, 1.5f, 1.5f) + 1000 * tex1Dfetch(declared_line, 3); }

float *counting() {
  std::vector<float> values(1024);
  for (int i = 0; i < 1024; i++) values[i] = i;
  float *memory = (float *)on_device(4096);
  if (hipMemcpy(memory, values.data(), 4096, H2D)) abort();
  return memory;
}

hipArray_t new_array(hipExtent extent, unsigned flags = 0) {
  hipArray_t array;
  if (hipMalloc3DArray(&array, &FLOAT, extent, flags)) abort();
  return array;
}

hipError_t try_texture(const hipResourceDesc *resource, const hipTextureDesc *how, const hipResourceViewDesc *view = nullptr) {
  hipTextureObject_t texture;
  hipError_t made = hipCreateTextureObject(&texture, resource, how, view);
  return made ? made : hipDestroyTextureObject(texture);
}

SECTION(objects) {
  float *memory = counting();
  hipResourceDesc line = {hipResourceTypeLinear}, rows = {hipResourceTypePitch2D}, array = {hipResourceTypeArray}, resource;
  line.res.linear = {memory, FLOAT, 4096};
  rows.res.pitch2D = {memory, FLOAT, 10, 4, 512};
  array.res.array.array = new_array({8, 4, 0});
  hipTextureDesc how = {{hipAddressModeBorder, hipAddressModeMirror}, hipFilterModeLinear}, got;
  hipResourceViewDesc view = {hipResViewFormatUnsignedShort2, 8, 4}, seen;
  hipTextureObject_t texture;

  CODE(hipCreateTextureObject(&texture, &array, &how, &view));
  CODE(hipGetTextureObjectResourceDesc(&resource, texture));
  CODE(hipGetTextureObjectTextureDesc(&got, texture));
  CODE(hipGetTextureObjectResourceViewDesc(&seen, texture));
  VALUE(resource.res.array.array == array.res.array.array), VALUE(memcmp(&got, &how, sizeof how));
  VALUE(seen.format), VALUE(seen.height);
  CODE(hipGetTextureObjectResourceDesc(nullptr, texture));
  CODE(hipGetTextureObjectTextureDesc(nullptr, texture));
  CODE(hipGetTextureObjectResourceViewDesc(nullptr, texture));
  CODE(hipGetTextureObjectResourceDesc(&resource, nullptr));
  CODE(hipGetTextureObjectTextureDesc(&got, nullptr));
  CODE(hipGetTextureObjectResourceViewDesc(&seen, nullptr));
  CODE(hipDestroyTextureObject(texture));
  CODE(hipDestroyTextureObject(nullptr));
  AMD_CRASHES(hipDestroyTextureObject((hipTextureObject_t)16), hipErrorInvalidValue);

  CODE(hipCreateTextureObject(nullptr, &line, &how, nullptr));
  CODE(try_texture(nullptr, &how));
  CODE(try_texture(&line, nullptr));
  CODE(try_texture(&line, &how, &view));
  CODE(try_texture(&line, WITH(how, maxAnisotropy = 2)));
  CODE(try_texture(&line, WITH(how, mipmapLevelBias = 1)));
  CODE(try_texture(WITH(line, res.linear.devPtr = nullptr), &how));
  CODE(try_texture(WITH(line, res.linear.devPtr = memory + 1), &how));
  CODE(try_texture(WITH(line, res.linear.sizeInBytes = 0), &how));
#if HIP_VERSION_MAJOR == 7
  CODE(try_texture(WITH(line, res.linear.desc.x = 24), &how));
  CODE(try_texture(WITH(line, res.linear.desc.x = 0), &how));
#else
  CODE(try_texture(WITH(line, res.linear.desc.x = 24), &how));
#endif
  CODE(try_texture(WITH(rows, res.pitch2D.devPtr = memory + 1), &how));
  CODE(try_texture(WITH(rows, res.pitch2D.pitchInBytes = 500), &how));
  CODE(try_texture(WITH(rows, res.pitch2D.width = 16385), &how));
  CODE(try_texture(WITH(rows, res.pitch2D.width = 0), &how));
  CODE(try_texture(WITH(array, res.array.array = nullptr), &how));
  CODE(try_texture(WITH(array, res.array.array = new_array({4, 4, 4})), &how));
  CODE(try_texture(&array, &how, WITH(view, format = hipResViewFormatUnsignedBlockCompressed1)));

  HIP_RESOURCE_DESC driver = {HIP_RESOURCE_TYPE_PITCH2D}, driver_got;
  driver.res.pitch2D = {memory, HIP_AD_FORMAT_SIGNED_INT16, 2, 10, 4, 512};
  HIP_TEXTURE_DESC driver_how = {{HIP_TR_ADDRESS_MODE_MIRROR}, HIP_TR_FILTER_MODE_LINEAR, HIP_TRSF_NORMALIZED_COORDINATES};
  HIP_RESOURCE_VIEW_DESC driver_view;
  CODE(hipTexObjectCreate(&texture, &driver, &driver_how, nullptr));
  CODE(hipGetTextureObjectTextureDesc(&got, texture));
  VALUE(got.addressMode[0]), VALUE(got.filterMode), VALUE(got.readMode), VALUE(got.normalizedCoords), VALUE(got.sRGB);
  CODE(hipTexObjectGetResourceDesc(&driver_got, texture));
  VALUE(memcmp(&driver_got.res.pitch2D, &driver.res.pitch2D, sizeof driver.res.pitch2D));
  CODE(hipTexObjectGetTextureDesc(&driver_how, texture));
  VALUE(driver_how.addressMode[0]), VALUE(driver_how.filterMode), VALUE(driver_how.flags);
  CODE(hipTexObjectGetResourceViewDesc(&driver_view, texture));
  VALUE(driver_view.format);
  CODE(hipTexObjectGetResourceDesc(nullptr, texture));
  CODE(hipTexObjectGetTextureDesc(&driver_how, nullptr));
  CODE(hipTexObjectGetResourceViewDesc(nullptr, texture));
  CODE(hipTexObjectDestroy(texture));
  DIFFERS_IN(6, hipTexObjectCreate(&texture, nullptr, &driver_how, nullptr), hipErrorInvalidContext, hipErrorInvalidValue,
             "The argument is at fault, and no context.");
  CODE(hipTexObjectCreate(&texture, WITH(driver, res.pitch2D.numChannels = 3), &driver_how, nullptr));

  hipSurfaceObject_t surface;
  CODE(hipCreateSurfaceObject(&surface, &array));
  CODE(hipDestroySurfaceObject(surface));
  CODE(hipDestroySurfaceObject(surface));
  CODE(hipDestroySurfaceObject(nullptr));
  CODE(hipCreateSurfaceObject(nullptr, &array));
  CODE(hipCreateSurfaceObject(&surface, nullptr));
  CODE(hipCreateSurfaceObject(&surface, &rows));
  CODE(hipCreateSurfaceObject(&surface, WITH(array, res.array.array = nullptr)));
  CODE(hipCreateSurfaceObject(&surface, WITH(array, res.array.array = new_array({4, 4, 2}, hipArrayLayered))));
}

SECTION(declared_references) {
  float *memory = counting(), *out;
  size_t offset = 1;
  hipArray_t array = new_array({8, 4, 0}), bound;
  const textureReference *found;
  textureReference stranger = {};
  CODE(hipHostMalloc(&out, 4));
  CODE(hipBindTexture(&offset, &declared_line, memory + 64, &FLOAT, 256));
  CODE(hipBindTexture2D(&offset, &declared, memory, &FLOAT, 10, 4, 512));
  read_declared<<<1, 1>>>(out);
  CODE(hipDeviceSynchronize());
  VALUE(*out), VALUE(offset);
  CODE(hipMemcpy2DToArray(array, 0, 0, memory, 32, 32, 4, D2D));
  CODE(hipBindTextureToArray(&declared, array, &FLOAT));
  read_declared<<<1, 1>>>(out);
  CODE(hipDeviceSynchronize());
  VALUE(*out);
  CODE(hipTexRefGetArray(&bound, &declared));
  CODE(hipGetTextureReference(&found, &declared));
  CODE(hipGetTextureAlignmentOffset(&offset, &declared));
  VALUE(bound == array), VALUE(found == &declared), VALUE(offset);
  CODE(hipUnbindTexture(&declared));
  CODE(hipUnbindTexture(&declared));
  CODE(hipTexRefGetArray(&bound, &declared));

  AMD_CRASHES(hipBindTexture2D(nullptr, &declared, memory, &FLOAT, 10, 4, 512), hipSuccess);
  CODE(hipUnbindTexture(nullptr));
  CODE(hipGetTextureReference(nullptr, &declared));
  CODE(hipGetTextureAlignmentOffset(nullptr, &declared));
  CODE(hipGetTextureAlignmentOffset(&offset, nullptr));
  CODE(hipBindTexture(&offset, nullptr, memory, &FLOAT, 256));
  CODE(hipBindTexture(&offset, &stranger, memory, &FLOAT, 256));
  CODE(hipBindTexture(&offset, &declared, nullptr, &FLOAT, 256));
  CODE(hipBindTexture(&offset, &declared, memory, nullptr, 256));
  CODE(hipBindTexture(nullptr, &declared, memory + 1, &FLOAT, 256));
  CODE(hipBindTexture2D(&offset, nullptr, memory, &FLOAT, 10, 4, 512));
  DIFFERS_IN(6, hipBindTexture2D(&offset, &declared, memory, &FLOAT, 10, 4, 0), hipSuccess, hipErrorInvalidValue,
             "A pitch of 0 is less than a row.");
  CODE(hipBindTextureToArray(nullptr, array, &FLOAT));
  CODE(hipBindTextureToArray(&declared, nullptr, &FLOAT));
  CODE(hipBindTextureToArray(&stranger, array, &FLOAT));
  CODE(hipBindTextureToMipmappedArray(&declared, nullptr, &FLOAT));
  DIFFERS(hipBindTexture(&offset, &declared, memory + 1, &FLOAT, 256) == hipSuccess, false, true,
          "Unaligned memory is bound with an offset, as in CUDA. AMD's rounds the address the wrong way.");
}

SECTION(members) {
  textureReference it = {};
  hipTextureAddressMode address;
  hipTextureFilterMode filter;
  hipArray_Format format;
  unsigned flags;
  int number;
  float least, most;
  CODE(hipTexRefSetAddressMode(&it, 1, hipAddressModeMirror));
  CODE(hipTexRefSetFilterMode(&it, hipFilterModeLinear));
  CODE(hipTexRefSetFlags(&it, HIP_TRSF_SRGB | HIP_TRSF_NORMALIZED_COORDINATES));
  CODE(hipTexRefSetFormat(&it, HIP_AD_FORMAT_HALF, 2));
  CODE(hipTexRefSetMaxAnisotropy(&it, 4));
  CODE(hipTexRefSetMipmapFilterMode(&it, hipFilterModeLinear));
  CODE(hipTexRefSetMipmapLevelBias(&it, 0.5f));
  CODE(hipTexRefSetMipmapLevelClamp(&it, 1.5f, 2.5f));
  VALUE(hash(&it, sizeof it));
  CODE(hipTexRefGetAddressMode(&address, &it, 1));
  CODE(hipTexRefGetFilterMode(&filter, &it));
  CODE(hipTexRefGetFlags(&flags, &it));
  CODE(hipTexRefGetFormat(&format, &number, &it));
  VALUE(address), VALUE(filter), VALUE(flags), VALUE(format), VALUE(number);
  DIFFERS(hipTexRefGetMipmapLevelClamp(&least, &most, &it), hipErrorInvalidValue, hipSuccess,
          "AMD's gives the values and then reports an error, here and for the level's filter, the bias and the anisotropy.");
  (void)hipTexRefGetMaxAnisotropy(&number, &it);
  VALUE(number), VALUE(least), VALUE(most);
  (void)hipTexRefGetMipmapLevelBias(&least, &it), (void)hipTexRefGetMipmapFilterMode(&filter, &it);
  VALUE(least), VALUE(filter);
  CODE(hipTexRefSetAddressMode(&it, 3, hipAddressModeMirror));
  CODE(hipTexRefGetAddressMode(&address, &it, -1));
  CODE(hipTexRefSetFlags(nullptr, 0));
  CODE(hipTexRefGetFlags(nullptr, &it));
  CODE(hipTexRefGetFormat(&format, &number, nullptr));
}

__global__ void read_object(float *out, hipTextureObject_t *texture, bool is_linear) {
  *out = is_linear ? tex1Dfetch<float>(*texture, 3) : tex2D<float>(*texture, 1.5f, 1.5f);
}

// A texel of the texture that the module's kernels see.
float read_through(hipModule_t module, bool is_linear) {
  hipFunction_t bound_object;
  void *place = on_device(8), *arguments[] = {&place};
  float value;
  if (hipModuleGetFunction(&bound_object, module, "bound_object") ||
      hipModuleLaunchKernel(bound_object, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr))
    abort();
  read_object<<<1, 1>>>((float *)place, (hipTextureObject_t *)place, is_linear);
  return hipMemcpy(&value, place, 4, D2H) ? -1 : value;
}

SECTION(module_references) {
  float *memory = counting();
  hipModule_t module;
  textureReference *it, *unused, stranger = {};
  hipArray_t array = new_array({8, 4, 0}), bound;
  HIP_ARRAY_DESCRIPTOR rows = {10, 4, HIP_AD_FORMAT_FLOAT, 1};
  hipDeviceptr_t address;
  hipMipmappedArray_t mipmap;
  size_t offset;
  CODE(hipModuleLoad(&module, "kernels/texture_reference.bundle"));
  CODE(hipModuleGetTexRef(&it, module, "reference"));
  VALUE(it->readMode), VALUE(it->format), VALUE(it->numChannels), VALUE(it->addressMode[1]), VALUE(it->filterMode);
  CODE(hipTexRefSetAddress(&offset, it, memory + 64, 256));
  VALUE(read_through(module, true)), VALUE(offset);
  CODE(hipTexRefSetAddress2D(it, &rows, memory, 512));
  CODE(hipTexRefGetAddress(&address, it));
  CODE(hipTexRefGetArray(&bound, it));
  VALUE(read_through(module, false)), VALUE(address == memory);
  CODE(hipMemcpy2DToArray(array, 0, 0, memory, 32, 32, 4, D2D));
  CODE(hipTexRefSetArray(it, array, HIP_TRSA_OVERRIDE_FORMAT));
  VALUE(read_through(module, false));
  CODE(hipTexRefGetAddress(&address, it));
  CODE(hipTexRefGetMipMappedArray(&mipmap, it));

  CODE(hipModuleGetTexRef(nullptr, module, "reference"));
  CODE(hipModuleGetTexRef(&unused, nullptr, "reference"));
  CODE(hipModuleGetTexRef(&unused, module, nullptr));
  CODE(hipModuleGetTexRef(&unused, module, ""));
  CODE(hipModuleGetTexRef(&unused, module, "missing"));
  CODE(hipModuleGetTexRef(&unused, module, "other"));
  CODE(hipTexRefSetArray(it, array, 0));
  CODE(hipTexRefSetArray(it, nullptr, HIP_TRSA_OVERRIDE_FORMAT));
  CODE(hipTexRefSetArray(&stranger, array, HIP_TRSA_OVERRIDE_FORMAT));
  CODE(hipTexRefSetMipmappedArray(it, nullptr, HIP_TRSA_OVERRIDE_FORMAT));
  CODE(hipTexRefSetAddress(&offset, nullptr, memory, 256));
  CODE(hipTexRefSetAddress(&offset, &stranger, memory, 256));
  CODE(hipTexRefSetAddress2D(it, nullptr, memory, 512));
  CODE(hipModuleUnload(module));
}

SECTION(mipmaps) {
  hipMipmappedArray_t mipmap = nullptr;
  hipArray_t level;
  DIFFERS(hipMallocMipmappedArray(&mipmap, &FLOAT, {8, 4, 0}, 4, 0), hipErrorNotSupported, hipSuccess,
          "AMD's runtime has mipmaps only on Windows.");
  DIFFERS(hipMalloc3DArray(&level, &FLOAT, {4, 4, 6}, hipArrayCubemap), hipErrorInvalidValue, hipSuccess,
          "AMD's runtime has no cubemaps.");
  CODE(hipMallocMipmappedArray(nullptr, &FLOAT, {8, 4, 0}, 4, 0));
  CODE(hipGetMipmappedArrayLevel(nullptr, mipmap, 0));
  CODE(hipGetMipmappedArrayLevel(&level, nullptr, 0));
  CODE(hipMipmappedArrayGetLevel(&level, nullptr, 0));
  HIP_ARRAY3D_DESCRIPTOR plane = {8, 4, 0, HIP_AD_FORMAT_FLOAT, 1};
  DIFFERS(hipMipmappedArrayCreate(&mipmap, &plane, 2), hipErrorNotSupported, hipSuccess, "AMD's runtime has mipmaps only on Windows.");
  CODE(hipFreeMipmappedArray(nullptr));
  CODE(hipMipmappedArrayDestroy(nullptr));
}
