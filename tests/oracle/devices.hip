// Devices: their properties, limits and flags, reset, and contexts.
#include "oracle.h"

#include <hip/hip_deprecated.h>

#include <map>
#include <thread>

#define EACH(array) (VALUE(array[0]), VALUE(array[1]), VALUE(array[std::size(array) - 1]))

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

__device__ int survivor = 1;
__managed__ int managed = 2;
__global__ void add(int *out) { *out = ++survivor + managed++; }

static int current() {
  int ordinal = -1;
  return (void)hipGetDevice(&ordinal), ordinal;
}

// It comes first, while no device has been used.
SECTION(primary_contexts) {
  hipCtx_t context;
  unsigned flags = 99;
  int is_active = 99;
  CODE(hipDevicePrimaryCtxRetain(&context, 1));
  CODE(hipDevicePrimaryCtxGetState(1, &flags, &is_active));
  VALUE(flags), VALUE(is_active);
  DIFFERS(hipDevicePrimaryCtxSetFlags(1, hipDeviceScheduleYield), hipErrorContextAlreadyInUse, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  CODE(hipDevicePrimaryCtxGetState(1, &flags, nullptr));
  VALUE(on_amd() || flags == hipDeviceScheduleYield);
  void *memory;
  CODE(hipSetDevice(1));
  CODE(hipMalloc(&memory, 64));
  CODE(hipMemset(memory, 0, 64));
  CODE(hipDevicePrimaryCtxGetState(1, nullptr, &is_active));
  VALUE(is_active);
  CODE(hipDevicePrimaryCtxSetFlags(1, 0));
  CODE(hipDevicePrimaryCtxReset(1));
  DIFFERS(hipFree(memory), hipSuccess, hipErrorInvalidValue, "Device and context functions that ROCm leaves unimplemented work");
  CODE(hipDevicePrimaryCtxRelease(1));
  CODE(hipDevicePrimaryCtxRetain(nullptr, 0));
  for (int bad : {-1, 2}) {
    CODE(hipDevicePrimaryCtxRetain(&context, bad));
    CODE(hipDevicePrimaryCtxRelease(bad));
    CODE(hipDevicePrimaryCtxGetState(bad, &flags, &is_active));
    CODE(hipDevicePrimaryCtxSetFlags(bad, 0));
  }
}

SECTION(choosing) {
  int number = -1, other = -1;
  CODE(hipInit(0)), CODE(hipInit(1));
  CODE(hipGetDeviceCount(&number)), VALUE(number), CODE(hipGetDeviceCount(nullptr));
  CODE(hipRuntimeGetVersion(&number)), VALUE(number / 10000000), CODE(hipRuntimeGetVersion(nullptr));
  CODE(hipDriverGetVersion(&other)), VALUE(number == other), CODE(hipDriverGetVersion(nullptr));
  CODE(hipGetDevice(nullptr)), CODE(hipDeviceGet(nullptr, 0));
  for (int ordinal : {1, -1, 2}) {
    CODE(hipSetDevice(ordinal)), VALUE(current());
    CODE(hipDeviceGet(&number, ordinal)), VALUE(number);
  }
  CODE(hipDeviceSynchronize());
  hipDeviceProp_t wanted = {};
  wanted.major = 9;
  CODE(hipChooseDevice(&number, &wanted)), VALUE(number);
  wanted.multiProcessorCount = 9999;
  CODE(hipChooseDevice(&number, &wanted)), VALUE(number);
  CODE(hipChooseDevice(nullptr, &wanted)), CODE(hipChooseDevice(&number, nullptr));
}

SECTION(valid_devices) {
  DIFFERS_IN(6, hipSetValidDevices(nullptr, 0), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  if (on_amd() && !IS_HIP_7) return;
  int list[] = {1, 0, 1}, bad = 2;
  bool is_right = hipSetValidDevices(list, 3) == hipErrorInvalidValue &&
                  hipSetValidDevices(nullptr, 1) == hipErrorInvalidValue && hipSetValidDevices(&bad, 1) == hipErrorInvalidDevice;
  // This thread has chosen its device, and a new one has not.
  is_right &= hipSetValidDevices(list, 2) == hipSuccess && current() == 0;
  std::thread([&] { is_right &= hipSetValidDevices(list, 2) == hipSuccess && current() == 1; }).join();
  if (!is_right) VALUE(is_right);
}

SECTION(identity) {
  char text[64];
  int number = -1, other = -1;
  size_t size = 0;
  hipUUID uuid = {};
  for (int ordinal : {0, 1, -1, 2}) {
    CODE(hipDeviceGetPCIBusId(text, sizeof text, ordinal)), VALUE(text);
    CODE(hipDeviceGetByPCIBusId(&number, text)), VALUE(number);
    CODE(hipDeviceGetUuid(&uuid, ordinal)), VALUE(std::string(uuid.bytes, 16));
    CODE(hipDeviceTotalMem(&size, ordinal)), VALUE(size);
    CODE(hipDeviceComputeCapability(&number, &other, ordinal)), VALUE(number), VALUE(other);
  }
  CODE(hipDeviceGetPCIBusId(text, 12, 0)), VALUE(text);
  CODE(hipDeviceGetPCIBusId(text, 0, 0)), CODE(hipDeviceGetPCIBusId(nullptr, 64, 0));
  for (const char *id : {"0:7:0.0", "0000:07:00.1", "0000:ff:00.0", "", "junk"}) CODE(hipDeviceGetByPCIBusId(&number, id));
  CODE(hipDeviceGetByPCIBusId(nullptr, "0000:03:00.0")), CODE(hipDeviceGetByPCIBusId(&number, nullptr));
  CODE(hipDeviceGetName(text, 4, 0)), VALUE(text);
  CODE(hipDeviceGetName(text, 0, 0)), CODE(hipDeviceGetName(nullptr, 64, 0)), CODE(hipDeviceGetName(text, 64, 2));
  CODE(hipDeviceGetUuid(nullptr, 0)), CODE(hipDeviceTotalMem(nullptr, 0));
  CODE(hipDeviceComputeCapability(nullptr, &number, 0)), CODE(hipDeviceComputeCapability(&number, nullptr, 0));
}

SECTION(properties) {
  hipDeviceProp_t p;
  CODE(hipGetDeviceProperties(nullptr, 0)), CODE(hipGetDeviceProperties(&p, 2));
  CODE(hipGetDeviceProperties(&p, 1));
  // With no images, AMD's runtime leaves some of their limits uninitialised.
  if (!has_images() && on_amd())
    for (int *limits : {p.maxTexture2D, p.maxTexture3D, p.maxTexture3D + 1, p.maxSurface2D, p.maxSurface3D, p.maxSurface3D + 1}) limits[1] = 0;
  VALUE(p.gcnArchName), VALUE(std::string(p.uuid.bytes, 16)), VALUE(*(unsigned *)&p.arch);
  VALUE(p.luidDeviceNodeMask), VALUE(p.totalGlobalMem), VALUE(p.sharedMemPerBlock), VALUE(p.regsPerBlock);
  VALUE(p.warpSize), VALUE(p.memPitch), VALUE(p.maxThreadsPerBlock), EACH(p.maxThreadsDim), EACH(p.maxGridSize);
  VALUE(p.clockRate), VALUE(p.totalConstMem), VALUE(p.major), VALUE(p.minor), VALUE(p.textureAlignment);
  VALUE(p.texturePitchAlignment), VALUE(p.deviceOverlap), VALUE(p.multiProcessorCount);
  VALUE(p.kernelExecTimeoutEnabled), VALUE(p.integrated), VALUE(p.canMapHostMemory), VALUE(p.computeMode);
  VALUE(p.maxTexture1D), VALUE(p.maxTexture1DMipmap), VALUE(p.maxTexture1DLinear), EACH(p.maxTexture2D);
  EACH(p.maxTexture2DMipmap), EACH(p.maxTexture2DLinear), EACH(p.maxTexture2DGather), EACH(p.maxTexture3D);
  EACH(p.maxTexture3DAlt), VALUE(p.maxTextureCubemap), EACH(p.maxTexture1DLayered), EACH(p.maxTexture2DLayered);
  EACH(p.maxTextureCubemapLayered), VALUE(p.maxSurface1D), EACH(p.maxSurface2D), EACH(p.maxSurface3D);
  EACH(p.maxSurface1DLayered), EACH(p.maxSurface2DLayered), VALUE(p.maxSurfaceCubemap);
  EACH(p.maxSurfaceCubemapLayered), VALUE(p.surfaceAlignment), VALUE(p.concurrentKernels);
  VALUE(p.pciBusID), VALUE(p.pciDeviceID), VALUE(p.pciDomainID), VALUE(p.tccDriver), VALUE(p.asyncEngineCount);
  VALUE(p.memoryClockRate), VALUE(p.memoryBusWidth), VALUE(p.l2CacheSize);
  VALUE(p.persistingL2CacheMaxSize), VALUE(p.maxThreadsPerMultiProcessor), VALUE(p.streamPrioritiesSupported);
  VALUE(p.globalL1CacheSupported), VALUE(p.localL1CacheSupported);
  VALUE(p.regsPerMultiprocessor), VALUE(p.isMultiGpuBoard), VALUE(p.multiGpuBoardGroupID);
  VALUE(p.hostNativeAtomicSupported), VALUE(p.singleToDoublePrecisionPerfRatio), VALUE(p.pageableMemoryAccess);
  VALUE(p.computePreemptionSupported);
  VALUE(p.cooperativeLaunch), VALUE(p.cooperativeMultiDeviceLaunch), VALUE(p.sharedMemPerBlockOptin);
  VALUE(p.pageableMemoryAccessUsesHostPageTables), VALUE(p.directManagedMemAccessFromHost);
  VALUE(p.accessPolicyMaxWindowSize), VALUE(p.reservedSharedMemPerBlock);
  VALUE(p.hostRegisterSupported), VALUE(p.sparseHipArraySupported), VALUE(p.hostRegisterReadOnlySupported);
  VALUE(p.timelineSemaphoreInteropSupported), VALUE(p.memoryPoolsSupported), VALUE(p.gpuDirectRDMASupported);
  VALUE(p.gpuDirectRDMAFlushWritesOptions), VALUE(p.gpuDirectRDMAWritesOrdering);
  VALUE(p.memoryPoolSupportedHandleTypes), VALUE(p.deferredMappingHipArraySupported), VALUE(p.ipcEventSupported);
  VALUE(p.clusterLaunch), VALUE(p.unifiedFunctionPointers), VALUE(p.maxSharedMemoryPerMultiProcessor);
  VALUE(p.clockInstructionRate), VALUE(p.cooperativeMultiDeviceUnmatchedFunc);
  VALUE(p.cooperativeMultiDeviceUnmatchedGridDim), VALUE(p.cooperativeMultiDeviceUnmatchedBlockDim);
  VALUE(p.cooperativeMultiDeviceUnmatchedSharedMem), VALUE(p.isLargeBar), VALUE(p.asicRevision);
  if (is_radeon()) VALUE(p.ECCEnabled);
  else DIFFERS(p.ECCEnabled, 0, 1, "Properties state what holds for the GPU under this runtime");
  DIFFERS(p.unifiedAddressing, 0, 1, "Properties state what holds for the GPU under this runtime");
  DIFFERS(p.canUseHostPointerForRegisteredMem, 0, 1, "Properties state what holds for the GPU under this runtime");
  VALUE(p.managedMemory), VALUE(p.concurrentManagedAccess);
  DIFFERS_IN(6, p.sharedMemPerMultiprocessor == p.multiProcessorCount * p.sharedMemPerBlock, true, false, "Properties state what holds for the GPU under this runtime");
  DIFFERS_IN(6, p.maxBlocksPerMultiProcessor == p.maxThreadsPerMultiProcessor / p.warpSize, false, true, "Properties state what holds for the GPU under this runtime");
  DIFFERS(p.hdpMemFlushCntl || p.hdpRegFlushCntl, true, false, "Properties state what holds for the GPU under this runtime");
}

extern "C" hipError_t hipGetDevicePropertiesR0000(hipDeviceProp_tR0000 *, int);
extern "C" hipError_t hipChooseDeviceR0000(int *, const hipDeviceProp_tR0000 *);

SECTION(old_layout) {
  hipDeviceProp_tR0000 p;
  int chosen = -1;
  CODE(hipGetDevicePropertiesR0000(nullptr, 0)), CODE(hipGetDevicePropertiesR0000(&p, 2));
  CODE(hipGetDevicePropertiesR0000(&p, 1));
  VALUE(p.totalGlobalMem), VALUE(p.pciBusID), VALUE(p.gcnArch), VALUE(p.gcnArchName), VALUE(p.isLargeBar);
  CODE(hipChooseDeviceR0000(&chosen, &p)), VALUE(chosen), CODE(hipChooseDeviceR0000(&chosen, nullptr));
}

SECTION(attributes) {
  hipDeviceProp_t p;
  CODE(hipGetDeviceProperties(&p, 1));
  // Those that differ repeat a property.
  const std::map<int, int64_t> repeats = {
      {hipDeviceAttributeEccEnabled, p.ECCEnabled},
      {hipDeviceAttributeCanUseHostPointerForRegisteredMem, p.canUseHostPointerForRegisteredMem},
      {hipDeviceAttributeManagedMemory, p.managedMemory},
      {hipDeviceAttributeConcurrentManagedAccess, p.concurrentManagedAccess},
      {hipDeviceAttributeSharedMemPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {hipDeviceAttributeMaxBlocksPerMultiProcessor, p.maxBlocksPerMultiProcessor},
      {hipDeviceAttributeHdpMemFlushCntl, (int64_t)p.hdpMemFlushCntl},
      {hipDeviceAttributeHdpRegFlushCntl, (int64_t)p.hdpRegFlushCntl}};
  const int dma_buf_supported = 93, expert_scheduling = 10021;
  int64_t value;
  for (int which = -1; which < 10022; which = which == 93 ? 9999 : which + 1) {
    if (which == hipDeviceAttributeClockInstructionRate || which == dma_buf_supported || which == expert_scheduling) continue;
    if (!has_images() && (which == hipDeviceAttributeMaxTexture2DHeight || which == hipDeviceAttributeMaxTexture3DHeight ||
                          which == hipDeviceAttributeMaxTexture3DDepth)) continue;
    value = 0;
    hipError_t code = hipDeviceGetAttribute((int *)&value, (hipDeviceAttribute_t)which, 1);
    if (repeats.count(which)) value -= repeats.at(which);
    printf("%d: attribute %d -> %s %lld\n", __LINE__, which, hipGetErrorName(code), (long long)value);
  }
  DIFFERS(hipDeviceGetAttribute((int *)&value, hipDeviceAttributeClockInstructionRate, 0), hipErrorInvalidValue, hipSuccess, "Properties state what holds for the GPU under this runtime");
  for (int newer : {dma_buf_supported, expert_scheduling})
    DIFFERS_IN(7, hipDeviceGetAttribute((int *)&value, (hipDeviceAttribute_t)newer, 0), hipErrorInvalidValue, hipSuccess, "HIP 7.15's device attributes are answered");
  CODE(hipDeviceGetAttribute(nullptr, hipDeviceAttributeWarpSize, 0));
  CODE(hipDeviceGetAttribute((int *)&value, hipDeviceAttributeWarpSize, 2));
}

SECTION(limits_and_flags) {
  size_t size = 0;
  unsigned flags = 99;
  for (int limit : {0, 1, 2, 3, 0x2000, -1}) {
    CODE(hipDeviceGetLimit(&size, (hipLimit_t)limit)), VALUE(size);
    for (size_t wanted : {size_t(1) << 40, size_t(131057), size_t(IS_HIP_7 ? 131000 : 131056), size_t(0), size_t(1001)}) {
      CODE(hipDeviceSetLimit((hipLimit_t)limit, wanted));
      CODE(hipDeviceGetLimit(&size, (hipLimit_t)limit)), VALUE(size);
    }
    CODE(hipDeviceGetLimit(nullptr, (hipLimit_t)limit));
  }
  CODE(hipGetDeviceFlags(&flags)), VALUE(flags), CODE(hipGetDeviceFlags(nullptr));
  for (unsigned wanted : {0, 1, 3, 4, 7, 0x1a, 0x20}) CODE(hipSetDeviceFlags(wanted)), CODE(hipGetDeviceFlags(&flags)), VALUE(flags);
  CODE(hipSetDevice(1)), CODE(hipGetDeviceFlags(&flags)), VALUE(flags);
}

SECTION(contexts) {
  hipCtx_t zero, one, found = nullptr;
  CODE(hipCtxPopCurrent(&found));
  CODE(hipCtxCreate(&zero, hipDeviceScheduleBlockingSync, 0));
  CODE(hipCtxCreate(&one, 0, 1));
  DIFFERS(current(), 0, 1, "The context at the top of the stack is the current one, as HIP's manual says");
  CODE(hipCtxPopCurrent(&found)), VALUE(found == one), VALUE(current());
  CODE(hipCtxPushCurrent(one)), CODE(hipCtxGetCurrent(&found)), VALUE(found == one);
  int number = -1;
  CODE(hipCtxGetDevice(&number)), VALUE(number), CODE(hipCtxGetDevice(nullptr));
  CODE(hipCtxPopCurrent(nullptr));
  DIFFERS(current(), 1, 0, "The context at the top of the stack is the current one, as HIP's manual says");
  CODE(hipCtxSetCurrent(one)), VALUE(current()), CODE(hipCtxSetCurrent(zero)), VALUE(current());

  unsigned flags = 0;
  hipFuncCache_t cache = hipFuncCachePreferL1;
  hipSharedMemConfig banks;
  CODE(hipGetDeviceFlags(&flags)), VALUE(flags);
  CODE(hipCtxGetSharedMemConfig(&banks)), VALUE(+banks);
  std::conditional_t<HIP_VERSION_MAJOR >= 7, unsigned, int> version = 0;
  VALUE(hipCtxSetCacheConfig((hipFuncCache_t)9) != hipSuccess);
  flags = 0;
  DIFFERS(hipCtxSynchronize(), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  DIFFERS(hipCtxGetFlags(&flags), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  DIFFERS(hipCtxGetApiVersion(zero, &version), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  DIFFERS(hipCtxGetCacheConfig(&cache), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  DIFFERS(hipCtxSetCacheConfig(hipFuncCachePreferL1), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  DIFFERS(hipCtxSetSharedMemConfig(banks), hipErrorNotSupported, hipSuccess, "Device and context functions that ROCm leaves unimplemented work");
  VALUE(on_amd() || (flags == hipDeviceScheduleBlockingSync && version == 4 && cache == hipFuncCachePreferNone));

  CODE(hipCtxSetCurrent(nullptr)), CODE(hipCtxPopCurrent(&found));
  CODE(hipCtxPushCurrent(zero)), CODE(hipCtxDestroy(zero)), CODE(hipCtxPopCurrent(&found));
  CODE(hipCtxDestroy(one)), CODE(hipCtxDestroy(nullptr)), CODE(hipCtxPushCurrent(nullptr));
  CODE(hipCtxCreate(&found, 0, 2));
  AMD_CRASHES(hipCtxCreate(nullptr, 0, 0), hipErrorInvalidValue);
  AMD_CRASHES(hipCtxGetCurrent(nullptr), hipErrorInvalidValue);
}

SECTION(reset) {
  int *memory, *elsewhere, *pinned, result = 0;
  unsigned flags;
  hipStream_t stream;
  CODE(hipSetDevice(1)), CODE(hipMalloc(&elsewhere, 4)), CODE(hipSetDevice(0));
  CODE(hipMalloc(&memory, 4)), CODE(hipHostMalloc(&pinned, 4)), CODE(hipStreamCreate(&stream));
  CODE(hipSetDeviceFlags(hipDeviceScheduleYield));
  add<<<1, 1, 0, stream>>>(memory);
  CODE(hipStreamSynchronize(stream));
  CODE(hipDeviceReset());
  CODE(hipGetDeviceFlags(&flags)), VALUE(flags);
  CODE(hipFree(memory)), CODE(hipFree(elsewhere)), CODE(hipHostFree(pinned));
  AMD_CRASHES_IN(7, hipStreamQuery(stream), hipErrorContextIsDestroyed);
  CODE(hipMalloc(&memory, 4));
  add<<<1, 1>>>(memory);
  CODE(hipMemcpy(&result, memory, 4, hipMemcpyDeviceToHost)), VALUE(result);
}
