// The copies that take arrays. Pointers are aligned to texels, since AMD's runtime rounds them down.
#include "transfer.h"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

const hipChannelFormatDesc WORD = {32, 0, 0, 0, hipChannelFormatKindUnsigned};

hipMemcpy3DParms box(hipArray_t array, hipExtent extent, unsigned char *host, bool to_array) {
  hipMemcpy3DParms copy = {};
  copy.extent = {extent.width, extent.height ? extent.height : 1, extent.depth ? extent.depth : 1};
  (to_array ? copy.dstArray : copy.srcArray) = array;
  (to_array ? copy.srcPtr : copy.dstPtr) = {host, 4 * extent.width, extent.width, copy.extent.height};
  copy.kind = to_array ? H2D : D2H;
  return copy;
}

hipArray_t words(hipExtent extent, unsigned seed, unsigned flags = 0) {
  hipArray_t array;
  Bytes bytes(4096, seed);
  if (hipMalloc3DArray(&array, &WORD, extent, flags)) abort();
  hipMemcpy3DParms copy = box(array, extent, bytes, true);
  if (hipMemcpy3D(&copy)) abort();
  return array;
}

unsigned contents(hipArray_t array) {
  hipExtent extent;
  Bytes bytes(4096);
  if (hipDeviceSynchronize() || hipArrayGetInfo(nullptr, &extent, nullptr, array)) abort();
  hipMemcpy3DParms copy = box(array, extent, bytes, false);
  if (hipMemcpy3D(&copy)) abort();
  return hash(bytes);
}

SECTION(lines) {
  hipArray_t line = words({50, 0, 0}, 1), other = words({50, 0, 0}, 2);
  hipStream_t stream = new_stream();
  char *device = on_device(400, 3);
  Bytes host(400, 4), back(400);
  CODE(hipMemcpyHtoA(line, 4, host + 4, 12));
  CODE(hipMemcpyHtoAAsync(line, 24, host + 52, 16, stream));
  CODE(hipMemcpyDtoA(line, 48, device, 20));
  CODE(hipMemcpyAtoA(line, 80, other, 8, 24));
  VALUE(contents(line));
  CODE(hipMemcpyAtoH(back + 4, line, 8, 40));
  CODE(hipMemcpyAtoHAsync(back + 100, line, 60, 40, stream));
  CODE(hipMemcpyAtoD(device, line, 16, 32));
  VALUE(fetch(device, 400)), VALUE(hash(back));

  CODE(hipMemcpyHtoA(nullptr, 0, host, 4));
  CODE(hipMemcpyHtoA(line, 0, nullptr, 4));
  CODE(hipMemcpyHtoA(line, 4, host, 200));
  CODE(hipMemcpyHtoAAsync(line, 200, host, 4, stream));
  CODE(hipMemcpyAtoH(nullptr, line, 0, 4));
  CODE(hipMemcpyAtoH(back, nullptr, 0, 4));
  CODE(hipMemcpyAtoHAsync(back, line, 0, 204, stream));
  CODE(hipMemcpyDtoA(line, 0, nullptr, 4));
  CODE(hipMemcpyDtoA(line, 100, device, 104));
  CODE(hipMemcpyAtoD(device, nullptr, 0, 4));
  CODE(hipMemcpyAtoD(device, line, 100, 104));
  CODE(hipMemcpyAtoA(line, 0, nullptr, 0, 4));
  CODE(hipMemcpyAtoA(line, 0, other, 4, 200));
}

SECTION(planes) {
  hipArray_t plane = words({10, 8, 0}, 1), other = words({10, 8, 0}, 2);
  hipStream_t stream = new_stream();
  char *device = on_device(400, 3);
  Bytes host(400, 4), back(400);
  CODE(hipMemcpyToArray(plane, 0, 0, host, 320, H2D));
  CODE(hipMemcpy2DToArray(plane, 4, 1, host + 4, 28, 12, 2, H2D));
  CODE(hipMemcpy2DToArrayAsync(plane, 20, 2, device, 24, 16, 3, D2D, stream));
  CODE(hipMemcpy2DArrayToArray(plane, 8, 6, other, 12, 1, 20, 2, D2D));
  VALUE(contents(plane));
  CODE(hipMemcpyFromArray(back, plane, 0, 0, 320, D2H));
  CODE(hipMemcpy2DFromArray(back + 4, 20, plane, 8, 3, 16, 4, D2H));
  CODE(hipMemcpy2DFromArrayAsync(device, 32, plane, 4, 1, 24, 5, D2D, stream));
  VALUE(fetch(device, 400)), VALUE(hash(back));

  hip_Memcpy2D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = hipMemoryTypeArray;
  copy.srcArray = plane, copy.srcXInBytes = 4, copy.srcY = 2, copy.dstArray = other, copy.dstY = 1;
  copy.WidthInBytes = 28, copy.Height = 5;
  CODE(hipMemcpyParam2D(&copy));
  VALUE(contents(other));
  CODE(hipMemcpyParam2D(WITH(copy, srcY = 4)));

  CODE(hipMemcpy2DToArray(nullptr, 0, 0, host, 4, 4, 1, H2D));
  CODE(hipMemcpy2DToArray(plane, 0, 0, nullptr, 4, 4, 1, H2D));
  CODE(hipMemcpy2DToArray(plane, 0, 0, host, 0, 4, 1, H2D));
  CODE(hipMemcpy2DToArray(plane, 0, 0, host, 4, 8, 1, H2D));
  CODE(hipMemcpy2DToArray(plane, 0, 0, host, 4, 4, 0, H2D));
  CODE(hipMemcpy2DToArray(plane, 0, 0, host, 4, 4, 1, BAD_KIND));
  CODE(hipMemcpy2DToArray(plane, 40, 0, host, 4, 4, 1, H2D));
  CODE(hipMemcpy2DToArrayAsync(plane, 0, 7, host, 4, 4, 2, H2D, stream));
  CODE(hipMemcpy2DFromArray(back, 4, nullptr, 0, 0, 4, 1, D2H));
  CODE(hipMemcpy2DFromArray(nullptr, 4, plane, 0, 0, 4, 1, D2H));
  CODE(hipMemcpy2DFromArray(back, 4, plane, 0, 0, 8, 1, D2H));
  CODE(hipMemcpy2DFromArrayAsync(back, 4, plane, 0, 8, 4, 1, D2H, stream));
  CODE(hipMemcpy2DArrayToArray(plane, 0, 0, nullptr, 0, 0, 4, 1, D2D));
  CODE(hipMemcpy2DArrayToArray(plane, 4, 0, other, 0, 0, 40, 1, D2D));
  CODE(hipMemcpy2DArrayToArray(plane, 0, 0, other, 0, 0, 4, 1, BAD_KIND));
  CODE(hipMemcpyToArray(nullptr, 0, 0, host, 320, H2D));
  CODE(hipMemcpyToArray(plane, 0, 0, nullptr, 320, H2D));
  CODE(hipMemcpyToArray(plane, 0, 0, host, 360, H2D));
  CODE(hipMemcpyFromArray(back, nullptr, 0, 0, 320, D2H));
  CODE(hipMemcpyFromArray(back, plane, 0, 1, 320, D2H));

  CODE(hipMemcpyToArray(plane, 0, 0, host, 320, H2D));
  CODE(hipMemcpyFromArray(back, plane, 8, 1, 96, D2H));
  DIFFERS(!memcmp(back, host + 48, 96), false, true,
          "hipMemcpyToArray and hipMemcpyFromArray run on from row to row, as in CUDA. AMD's is right only for a whole array.");
}

SECTION(volumes) {
  hipStream_t stream = new_stream();
  Bytes host(4096, 4);
  for (unsigned flags : {hipArrayDefault, hipArrayLayered}) {
    hipArray_t volume = words({6, 5, 4}, 1, flags), other = words({6, 5, 4}, 2, flags);
    hipMemcpy3DParms copy = box(volume, {3, 2, 2}, host, true);
    copy.dstPos = {2, 1, 1};
    CODE(hipMemcpy3DAsync(&copy, stream));
    CODE(hipMemcpy3D(WITH(copy, dstPos.x = 4)));
    CODE(hipMemcpy3D(WITH(copy, dstPos.z = 3)));
    CODE(hipMemcpy3D(WITH(copy, srcArray = other)));
    copy.srcPtr = {}, copy.srcArray = other, copy.srcPos = {1, 3, 0}, copy.dstPos = {0, 3, 2}, copy.kind = D2D;
    CODE(hipMemcpy3D(&copy));
    VALUE(contents(volume));

    HIP_MEMCPY3D driver = {};
    driver.srcMemoryType = hipMemoryTypeArray, driver.srcArray = volume, driver.srcXInBytes = 4, driver.srcZ = 1;
    driver.dstMemoryType = hipMemoryTypeDevice, driver.dstDevice = on_device(400), driver.dstPitch = 20;
    driver.dstHeight = 4, driver.WidthInBytes = 16, driver.Height = 4, driver.Depth = 3;
    CODE(hipDrvMemcpy3D(&driver));
    VALUE(fetch(driver.dstDevice, 400));

    const hipChannelFormatDesc byte = {8, 0, 0, 0, hipChannelFormatKindUnsigned};
    CODE(hipMalloc3DArray(&copy.srcArray, &byte, {60, 5, 4}, flags));
    CODE(hipMemcpy3D(&copy));
  }
  hipArray_t layers = words({6, 0, 4}, 1, hipArrayLayered);
  hipMemcpy3DParms copy = box(layers, {3, 0, 2}, host, true);
  copy.dstPos = {2, 0, 1};
  CODE(hipMemcpy3D(&copy));
  VALUE(contents(layers));
}
