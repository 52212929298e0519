// Gives each function every bit that HIP does not define for it, and every value past its last. The call must fail and
// name what it was given, and must then work with a good value. argv[1] is kernels/probes.bundle. It needs two GPUs.
#include <hip/hip_ext.h>

#include <functional>

#include "../clients/check.h"

// These are weak, since the program is linked with ROCm 7.2.4, which lacks them.
extern "C" {
[[gnu::weak]] const char *barehipGetLastErrorMessage();
[[gnu::weak]] hipError_t hipMemPrefetchBatchAsync(void **, size_t *, size_t, hipMemLocation *, size_t *, size_t, unsigned long long, hipStream_t);
}
enum : unsigned { INCREMENT = 0x1000, DECREMENT, PREFER_ENGINE = 0x100, SWAP = 0x200, INDIRECT_SOURCE = 0x400, INDIRECT_TARGET = 0x800 };
enum : unsigned { HOST_UNCACHED = 0x10000000, REGISTER_UNCACHED = 0x80000000, HANDLE_TYPES = 0xf };

__global__ void nothing() {}
__device__ unsigned variable;

// A value of whichever integer or enumeration the parameter has.
struct Any {
  uint64_t bits;
  template <class T> operator T() const { return T(bits); }
};

static int wrong;
#define WRONG(...) (void)(wrong++, fprintf(stderr, __VA_ARGS__))

static bool names(const char *message, uint64_t number) {
  for (const char *at = message; (at = strchr(at, ' '));) {
    uint64_t found = strtoull(++at, nullptr, 0);
    if (found == number || (number >> 31 == 1 && found == uint64_t(int(number)))) return true;
  }
  return false;
}

static void walk(const char *text, int width, uint64_t known, uint64_t good, hipError_t outcome, std::function<hipError_t(Any)> call) {
  for (int at = 0, before = wrong; at < width && wrong == before; at++) {
    uint64_t bit = 1ull << at;
    if (bit & known) continue;
    hipError_t code = call({good | bit});
    const char *message = barehipGetLastErrorMessage();
    if (code == hipSuccess) WRONG("%s ignores %#lx\n", text, bit);
    else if (!names(message, bit) && !names(message, good | bit)) WRONG("%s does not name %#lx: %s\n", text, bit, message);
  }
  if (hipError_t code = call({good}); code != outcome) WRONG("%s gave %d for %#lx: %s\n", text, code, good, barehipGetLastErrorMessage());
  (void)hipGetLastError();
}

// `x` is the value under test. `known` has the bits that HIP defines, and `good` is a value that works.
#define WALK(width, known, good, outcome, ...) walk(#__VA_ARGS__, width, known, good, outcome, [&](Any x) { return __VA_ARGS__; })
#define FLAGS(known, good, ...) WALK(32, known, good, hipSuccess, __VA_ARGS__)
#define WIDE_FLAGS(known, good, ...) WALK(64, known, good, hipSuccess, __VA_ARGS__)
// For an enumeration, whose values fit in the bits of its `last`.
#define VALUES(last, good, ...) FLAGS((2ull << (63 - __builtin_clzll(last))) - 1, good, __VA_ARGS__)

static const size_t MIB = 1 << 20;
static const hipMemLocation HERE = {hipMemLocationTypeDevice, 0};
static hipStream_t stream;
static hipFunction_t function;
static void *memory, *pinned, *managed, *any, *no_arguments[1];
static int number;
static size_t size;

static void devices() {
  const unsigned known = hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax;
  hipCtx_t own, other;
  FLAGS(0, 0, hipInit(x));
  FLAGS(known, 0, hipDevicePrimaryCtxSetFlags(1, x));
  FLAGS(known, 0, hipSetDeviceFlags(x));
  FLAGS(known, 0, hipCtxCreate(&other, x, 1));
  // HIP 5's hipDeviceLmemResizeToMax, which programs that declare HIP themselves still pass.
  CHECK(hipCtxCreate(&own, 0x16, 0));
  FLAGS(0, 0, hipCtxEnablePeerAccess(other, x));
  CHECK(hipDeviceDisablePeerAccess(1));
  FLAGS(0, 0, hipDeviceEnablePeerAccess(1, x));
  VALUES(hipDeviceAttributeVendorSpecificBegin, hipDeviceAttributeWarpSize, hipDeviceGetAttribute(&number, x, 0));
  VALUES(hipDevP2PAttrHipArrayAccessSupported, 0, hipDeviceGetP2PAttribute(&number, x, 0, 1));
  FLAGS(hipLimitRange, hipLimitStackSize, hipDeviceGetLimit(&size, x));
  VALUES(hipLimitMallocHeapSize, hipLimitStackSize, hipDeviceSetLimit(x, size));
  VALUES(hipFuncCachePreferEqual, 0, hipDeviceSetCacheConfig(x));
  VALUES(hipFuncCachePreferEqual, 0, hipCtxSetCacheConfig(x));
  VALUES(hipSharedMemBankSizeEightByte, 0, hipDeviceSetSharedMemConfig(x));
  VALUES(hipSharedMemBankSizeEightByte, 0, hipCtxSetSharedMemConfig(x));
  WIDE_FLAGS(hipEnableLegacyStream | hipEnablePerThreadDefaultStream, 0, hipGetProcAddress("hipFree", &any, 700, x, nullptr));
  WIDE_FLAGS(hipEnableLegacyStream | hipEnablePerThreadDefaultStream, 0, hipGetDriverEntryPoint("hipFree", &any, x, nullptr));
}

static void streams() {
  hipStream_t made;
  hipEvent_t event;
  hipStreamAttrValue value = {};
  FLAGS(hipStreamNonBlocking, 0, hipStreamCreateWithFlags(&made, x));
  FLAGS(hipStreamNonBlocking, 0, hipStreamCreateWithPriority(&made, x, 0));
  FLAGS(hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess | hipEventDisableSystemFence |
            hipEventReleaseToDevice | hipEventReleaseToSystem,
        0, hipEventCreateWithFlags(&event, x));
  FLAGS(hipEventRecordExternal, 0, hipEventRecordWithFlags(event, stream, x));
  FLAGS(hipEventWaitExternal, 0, hipStreamWaitEvent(stream, event, x));
  FLAGS(0, 0, hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) {}, nullptr, x));
  VALUES(hipLaunchAttributeMemSyncDomain, hipLaunchAttributeSynchronizationPolicy, hipStreamGetAttribute(stream, x, &value));
  VALUES(hipLaunchAttributeMemSyncDomain, hipLaunchAttributeSynchronizationPolicy, hipStreamSetAttribute(stream, x, &value));
  VALUES(hipSyncPolicyBlockingSync, hipSyncPolicyAuto,
         (value.syncPolicy = x, hipStreamSetAttribute(stream, hipLaunchAttributeSynchronizationPolicy, &value)));
  FLAGS(INCREMENT, 0, hipStreamWriteValue32(stream, memory, 0, x));
  FLAGS(INCREMENT, 0, hipStreamWriteValue64(stream, memory, 0, x));
  VALUES(hipStreamWaitValueNor, 0, hipStreamWaitValue32(stream, memory, 0, x));
  VALUES(hipStreamWaitValueNor, 0, hipStreamWaitValue64(stream, memory, 0, x));
  hipStreamBatchMemOpParams step = {.writeValue = {hipStreamMemOpWriteValue32, memory}};
  FLAGS(0, 0, hipStreamBatchMemOp(stream, 1, &step, x));
  FLAGS(INCREMENT, 0, (step.writeValue.flags = x, hipStreamBatchMemOp(stream, 1, &step, 0)));
  VALUES(hipStreamMemOpWriteValue64, hipStreamMemOpWaitValue32, (step.operation = x, hipStreamBatchMemOp(stream, 1, &step, 0)));
  VALUES(hipStreamWaitValueNor, 0, (step.waitValue.flags = x, hipStreamBatchMemOp(stream, 1, &step, 0)));
}

static void launches(const char *image) {
  const void *kernel = (void *)nothing;
  const unsigned no_waits = hipCooperativeLaunchMultiDeviceNoPreSync | hipCooperativeLaunchMultiDeviceNoPostSync;
  FLAGS(hipExtAnyOrderLaunch, 0, hipExtLaunchKernel(kernel, 1, 1, no_arguments, 0, stream, nullptr, nullptr, x));
  FLAGS(hipExtAnyOrderLaunch, 0, hipExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, no_arguments, nullptr, nullptr, nullptr, x));
  hipLaunchParams part = {(void *)kernel, 1, 1, no_arguments, 0, stream};
  hipFunctionLaunchParams loaded = {function, 1, 1, 1, 1, 1, 1, 0, stream, no_arguments};
  FLAGS(no_waits, 0, hipExtLaunchMultiKernelMultiDevice(&part, 1, x));
  FLAGS(no_waits, 0, hipLaunchCooperativeKernelMultiDevice(&part, 1, x));
  FLAGS(no_waits, 0, hipModuleLaunchCooperativeKernelMultiDevice(&loaded, 1, x));

  hipLaunchAttribute attribute = {};
  hipLaunchConfig_t config = {1, 1, 0, stream, &attribute, 1};
  HIP_LAUNCH_CONFIG driver = {1, 1, 1, 1, 1, 1, 0, stream, &attribute, 1};
  VALUES(hipLaunchAttributeMemSyncDomain, 0, (attribute.id = x, hipLaunchKernelExC(&config, kernel, no_arguments)));
  VALUES(hipLaunchAttributeMemSyncDomain, 0, (attribute.id = x, hipDrvLaunchKernelEx(&driver, function, no_arguments, nullptr)));
  // hipLaunchAttributeClusterDimension
  attribute.id = Any{4};
  for (unsigned side : {2, 0, 1}) {
    dim3 cluster(1, side, 1);
    memcpy(&attribute.val, &cluster, sizeof cluster);
    EXPECT((hipLaunchKernelExC(&config, kernel, no_arguments) == hipSuccess) == (side == 1));
  }

  FLAGS(hipOccupancyDisableCachingOverride, 0, hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, kernel, 64, 0, x));
  FLAGS(hipOccupancyDisableCachingOverride, 0, hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&number, function, 64, 0, x));
  FLAGS(hipOccupancyDisableCachingOverride, 0, hipModuleOccupancyMaxPotentialBlockSizeWithFlags(&number, &number, function, 0, 0, x));
  VALUES(HIP_FUNC_ATTRIBUTE_MAX, 0, hipFuncGetAttribute(&number, x, function));
  VALUES(hipFuncAttributeMax, hipFuncAttributeMaxDynamicSharedMemorySize, hipFuncSetAttribute(kernel, x, 0));
  VALUES(hipFuncCachePreferEqual, 0, hipFuncSetCacheConfig(kernel, x));
  VALUES(hipSharedMemBankSizeEightByte, 0, hipFuncSetSharedMemConfig(kernel, x));

  hipLibrary_t library;
  hipLibraryOption own;
  hipJitOption option;
  std::vector<char> bytes(1 << 16);
  EXPECT(fread(bytes.data(), 1, bytes.size(), fopen(image, "rb")));
  // The headers of HIP 7.1 give the lists of options a level of pointer too many.
  auto list = [](auto *first) {
    if constexpr (HIP_VERSION_MINOR < 2) return (decltype(first) *)first;
    else return first;
  };
  WALK(16, hipLibraryBinaryIsPreserved, 0, hipSuccess, (own = x, hipLibraryLoadData(&library, bytes.data(), nullptr, nullptr, 0, list(&own), &any, 1)));
  WALK(16, hipLibraryBinaryIsPreserved, 0, hipSuccess, (own = x, hipLibraryLoadFromFile(&library, image, nullptr, nullptr, 0, list(&own), &any, 1)));
  hipLibraryOption *indirect = (hipLibraryOption *)0x7fff12345678;
  CHECK(hipLibraryLoadFromFile(&library, image, nullptr, nullptr, 0, list((hipLibraryOption *)&indirect), &any, 1));
  VALUES(hipJitOptionFastCompile, 0, (option = x, hipLibraryLoadFromFile(&library, image, list(&option), &any, 1, nullptr, nullptr, 0)));
}

static void allocations() {
  const unsigned host = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocWriteCombined | HOST_UNCACHED;
  const unsigned attach = hipMemAttachGlobal | hipMemAttachHost | hipMemAttachSingle;
  static char pageable[64];
  FLAGS(host | hipHostMallocNumaUser | hipHostMallocCoherent | hipHostMallocNonCoherent, 0, hipHostMalloc(&any, 8, x));
  FLAGS(host | hipHostMallocNumaUser, HOST_UNCACHED, hipHostMalloc(&any, 8, x));
  FLAGS(host, 0, hipHostAlloc(&any, 8, x));
  FLAGS(hipHostRegisterPortable | hipHostRegisterMapped | hipHostRegisterIoMemory | hipHostRegisterReadOnly | REGISTER_UNCACHED, 0,
        hipHostRegister(pageable, sizeof pageable, x));
  FLAGS(0, 0, hipHostGetDevicePointer(&any, pinned, x));
  VALUES(hipDeviceMallocContiguous, 0, hipExtMallocWithFlags(&any, 8, x));
  FLAGS(attach, hipMemAttachGlobal, hipMallocManaged(&any, 8, x));
  FLAGS(attach, hipMemAttachGlobal, hipStreamAttachMemAsync(stream, managed, 0, x));

  size_t room = 4, first = 0;
  void *result = &size;
  hipMemLocation location = HERE;
  hipMemRangeAttribute of_range;
  hipPointer_attribute of_pointer;
  VALUES(hipMemAdviseUnsetCoarseGrain, hipMemAdviseSetReadMostly, hipMemAdvise(managed, 8, x, 0));
  VALUES(hipMemAdviseUnsetCoarseGrain, hipMemAdviseSetReadMostly, hipMemAdvise_v2(managed, 8, x, HERE));
  FLAGS(0, 0, hipMemPrefetchAsync_v2(managed, 8, HERE, x, stream));
  WIDE_FLAGS(0, 0, hipMemPrefetchBatchAsync(&managed, &room, 1, &location, &first, 1, x, stream));
  VALUES(hipMemRangeAttributeCoherencyMode, hipMemRangeAttributeReadMostly, hipMemRangeGetAttribute(result, 4, x, managed, 8));
  VALUES(hipMemRangeAttributeCoherencyMode, hipMemRangeAttributeReadMostly,
         (of_range = x, hipMemRangeGetAttributes(&result, &room, &of_range, 1, managed, 8)));
  VALUES(HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, HIP_POINTER_ATTRIBUTE_MAPPED, hipPointerGetAttribute(result, x, memory));
  VALUES(HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, HIP_POINTER_ATTRIBUTE_MAPPED,
         (of_pointer = x, hipDrvPointerGetAttributes(1, &of_pointer, &result, memory)));
  VALUES(HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, hipPointerSetAttribute(&first, x, memory));
}

static void sharing() {
  const auto descriptor = hipMemHandleTypePosixFileDescriptor;
  int fd;
  hipMemPool_t pool, imported;
  hipMemPoolProps wanted = {hipMemAllocationTypePinned, descriptor, HERE};
  hipMemAccessDesc access = {HERE};
  FLAGS(HANDLE_TYPES, descriptor, (wanted.handleTypes = x, hipMemPoolCreate(&pool, &wanted)));
  VALUES(hipMemPoolAttrUsedMemHigh, hipMemPoolAttrReleaseThreshold, hipMemPoolGetAttribute(pool, x, &size));
  VALUES(hipMemPoolAttrUsedMemHigh, hipMemPoolAttrReleaseThreshold, hipMemPoolSetAttribute(pool, x, &size));
  VALUES(hipMemAccessFlagsProtReadWrite, hipMemAccessFlagsProtReadWrite, (access.flags = x, hipMemPoolSetAccess(pool, &access, 1)));
  FLAGS(0, 0, hipMemPoolExportToShareableHandle(&fd, pool, descriptor, x));
  FLAGS(0, 0, hipMemPoolImportFromShareableHandle(&imported, (void *)intptr_t(fd), descriptor, x));

  void *range;
  hipMemGenericAllocationHandle_t physical;
  hipMemAllocationProp properties = {hipMemAllocationTypePinned, {descriptor}, HERE};
  VALUES(hipMemAllocationGranularityRecommended, 0, hipMemGetAllocationGranularity(&size, &properties, x));
  FLAGS(descriptor, descriptor, (properties.requestedHandleType = x, hipMemCreate(&physical, MIB, &properties, 0)));
  WIDE_FLAGS(0, 0, hipMemCreate(&physical, MIB, &properties, x));
  WIDE_FLAGS(0, 0, hipMemAddressReserve(&range, MIB, 0, nullptr, x));
  WIDE_FLAGS(0, 0, hipMemMap(range, MIB, 0, physical, x));
  VALUES(hipMemAccessFlagsProtReadWrite, hipMemAccessFlagsProtReadWrite, (access.flags = x, hipMemSetAccess(range, MIB, &access, 1)));
  WIDE_FLAGS(0, 0, hipMemGetHandleForAddressRange(&fd, memory, MIB, hipMemRangeHandleTypeDmaBufFd, x));
  WIDE_FLAGS(0, 0, hipMemExportToShareableHandle(&fd, physical, descriptor, x));

  hipExternalMemory_t external;
  hipExternalMemoryHandleDesc outside = {hipExternalMemoryHandleTypeOpaqueFd, {fd}, MIB};
  hipExternalMemoryBufferDesc part = {0, MIB};
  FLAGS(hipExternalMemoryDedicated, 0, (outside.flags = x, hipImportExternalMemory(&external, &outside)));
  FLAGS(0, 0, (part.flags = x, hipExternalMemoryGetMappedBuffer(&any, external, &part)));

  hipIpcMemHandle_t own;
  CHECK(hipIpcGetMemHandle(&own, memory));
  WALK(32, hipIpcMemLazyEnablePeerAccess, hipIpcMemLazyEnablePeerAccess, hipErrorInvalidContext, hipIpcOpenMemHandle(&any, own, x));
}

static void copies() {
  const unsigned kinds = 7 | hipMemcpyDeviceToDeviceNoCU, hints = hipMemcpyFlagPreferOverlapWithCompute | PREFER_ENGINE;
  FLAGS(kinds, hipMemcpyDefault, hipMemcpy(memory, pinned, 4, x));
  FLAGS(kinds, hipMemcpyDefault, hipMemcpy2D(memory, 4, pinned, 4, 4, 1, x));
  FLAGS(kinds, hipMemcpyDefault, hipMemcpyToSymbol(variable, pinned, 4, 0, x));
  hipMemcpy3DParms box = {.srcPtr = {pinned, 4, 4, 1}, .dstPtr = {memory, 4, 4, 1}, .extent = {4, 1, 1}};
  FLAGS(kinds, hipMemcpyDefault, (box.kind = x, hipMemcpy3D(&box)));

  size_t bytes = 4, first = 0;
  hipMemcpyAttributes how = {hipMemcpySrcAccessOrderStream};
  FLAGS(hints | SWAP, hints, (how.flags = x, hipMemcpyBatchAsync(&memory, &pinned, &bytes, 1, &how, &first, 1, &size, stream)));
  VALUES(hipMemcpySrcAccessOrderAny, hipMemcpySrcAccessOrderAny,
         (how.srcAccessOrder = x, hipMemcpyBatchAsync(&memory, &pinned, &bytes, 1, &how, &first, 1, &size, stream)));
  hipMemcpy3DBatchOp copy = {{hipMemcpyOperandTypePointer, {{pinned}}}, {hipMemcpyOperandTypePointer, {{memory}}}, {4, 1, 1}, how.srcAccessOrder};
  WIDE_FLAGS(0, 0, hipMemcpy3DBatchAsync(1, &copy, &size, x, stream));
  FLAGS(hints, hints, (copy.flags = x, hipMemcpy3DBatchAsync(1, &copy, &size, 0, stream)));
}

static void images() {
  const unsigned known = hipArrayLayered | hipArraySurfaceLoadStore | hipArrayCubemap | hipArrayTextureGather;
  const unsigned reads = HIP_TRSF_READ_AS_INTEGER | HIP_TRSF_NORMALIZED_COORDINATES | HIP_TRSF_SRGB;
  const hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  hipArray_t array;
  hipMipmappedArray_t mipmap;
  HIP_ARRAY3D_DESCRIPTOR shape = {4, 4, 0, HIP_AD_FORMAT_FLOAT, 1};
  FLAGS(known, 0, hipMallocArray(&array, &format, 4, 4, x));
  FLAGS(known, 0, hipMalloc3DArray(&array, &format, {4, 4, 0}, x));
  FLAGS(known, 0, (shape.Flags = x, hipArray3DCreate(&array, &shape)));
  FLAGS(known, 0, hipMallocMipmappedArray(&mipmap, &format, {4, 4, 0}, 2, x));
  FLAGS(known, 0, (shape.Flags = x, hipMipmappedArrayCreate(&mipmap, &shape, 2)));

  hipTextureObject_t texture;
  hipResourceDesc resource = {hipResourceTypeArray, {{array}}};
  hipTextureDesc how = {};
  VALUES(hipAddressModeBorder, 0, (how.addressMode[1] = x, hipCreateTextureObject(&texture, &resource, &how, nullptr)));
  hipTextureDesc coloured = {{hipAddressModeBorder}};
  coloured.borderColor[2] = 0.5f;
  if (hipCreateTextureObject(&texture, &resource, &coloured, nullptr) != hipErrorNotSupported) WRONG("a border's colour is ignored\n");
  VALUES(hipFilterModeLinear, 0, (how.filterMode = x, hipCreateTextureObject(&texture, &resource, &how, nullptr)));
  VALUES(hipReadModeNormalizedFloat, 0, (how.readMode = x, hipCreateTextureObject(&texture, &resource, &how, nullptr)));
  HIP_RESOURCE_DESC driver = {HIP_RESOURCE_TYPE_ARRAY, {{array}}};
  HIP_TEXTURE_DESC driver_how = {};
  FLAGS(0, 0, (driver.flags = x, hipTexObjectCreate(&texture, &driver, &driver_how, nullptr)));
  FLAGS(reads, 0, (driver_how.flags = x, hipTexObjectCreate(&texture, &driver, &driver_how, nullptr)));
  textureReference reference = {};
  FLAGS(reads, HIP_TRSF_NORMALIZED_COORDINATES, hipTexRefSetFlags(&reference, x));
  // No module has this reference.
  WALK(32, HIP_TRSA_OVERRIDE_FORMAT, HIP_TRSA_OVERRIDE_FORMAT, hipErrorNotFound, hipTexRefSetArray(&reference, array, x));
  WALK(32, HIP_TRSA_OVERRIDE_FORMAT, HIP_TRSA_OVERRIDE_FORMAT, hipErrorNotFound, hipTexRefSetMipmappedArray(&reference, mipmap, x));
}

static void graphs() {
  const unsigned known = hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority;
  hipGraph_t graph, captured;
  hipGraphExec_t executable;
  hipGraphNode_t node;
  hipGraphInstantiateParams how = {};
  FLAGS(0, 0, hipGraphCreate(&graph, x));
  WIDE_FLAGS(known, 0, hipGraphInstantiateWithFlags(&executable, graph, x));
  WIDE_FLAGS(known | hipGraphInstantiateFlagUpload | hipGraphInstantiateFlagDeviceLaunch, 0,
             (how.flags = x, hipGraphInstantiateWithParams(&executable, graph, &how)));
  // Its flags only choose how much the picture says, and AMD's tests pass all of them.
  FLAGS(~0u, ~0u, hipGraphDebugDotPrint(graph, "/dev/null", x));

  hipStreamCaptureMode mode;
  VALUES(hipStreamCaptureModeRelaxed, 0, (mode = x, hipThreadExchangeStreamCaptureMode(&mode)));
  VALUES(hipStreamCaptureModeRelaxed, 0, hipStreamBeginCapture(stream, x));
  FLAGS(hipStreamSetCaptureDependencies, 0, hipStreamUpdateCaptureDependencies(stream, nullptr, 0, x));
  CHECK(hipStreamEndCapture(stream, &captured));
  VALUES(hipStreamCaptureModeRelaxed, 0, hipStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, x));
  CHECK(hipStreamEndCapture(stream, &captured));

  hipKernelNodeParams launch = {1, nullptr, (void *)nothing, 1, no_arguments};
  hipKernelNodeAttrValue value = {};
  CHECK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  VALUES(hipKernelNodeAttributePriority, hipKernelNodeAttributeCooperative, hipGraphKernelNodeGetAttribute(node, x, &value));
  VALUES(hipKernelNodeAttributePriority, hipKernelNodeAttributeCooperative, hipGraphKernelNodeSetAttribute(node, x, &value));
  hipGraphNodeParams copy = {hipGraphNodeTypeMemcpy};
  copy.memcpy.copyParams = {.srcPtr = {pinned, 4, 4, 1}, .dstPtr = {memory, 4, 4, 1}, .extent = {4, 1, 1}, .kind = hipMemcpyDefault};
  FLAGS(0, 0, (copy.memcpy.flags = x, hipGraphAddNode(&node, graph, nullptr, 0, &copy)));
  hipMemAccessDesc access = {HERE};
  hipMemAllocNodeParams allocation = {{hipMemAllocationTypePinned, {}, HERE}, &access, 1, 8};
  FLAGS(HANDLE_TYPES, 0, (allocation.poolProps.handleTypes = x, hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation)));
  VALUES(hipMemAccessFlagsProtReadWrite, 0, (access.flags = x, hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation)));
  VALUES(hipGraphMemAttrReservedMemHigh, 0, hipDeviceGetGraphMemAttribute(0, x, &size));
  VALUES(hipGraphMemAttrReservedMemHigh, hipGraphMemAttrUsedMemHigh, hipDeviceSetGraphMemAttribute(0, x, &(size = 0)));

  hipUserObject_t object;
  FLAGS(hipUserObjectNoDestructorSync, hipUserObjectNoDestructorSync, hipUserObjectCreate(&object, &size, [](void *) {}, 1, x));
  FLAGS(hipGraphUserObjectMove, 0, hipGraphRetainUserObject(graph, object, 1, x));
}

static void increments() {
  DeviceArray<uint64_t> words({0x1'00000000 | 10, 0xffffffff, 0x1'00000000, 0x7'00000003, 20});
  CHECK(hipStreamWriteValue32(stream, words + 0, 5, INCREMENT));
  CHECK(hipStreamWriteValue64(stream, words + 1, 0x2'00000001, INCREMENT));
  CHECK(hipStreamWriteValue64(stream, words + 2, 1, DECREMENT));
  CHECK(hipStreamWriteValue32(stream, words + 3, 4, DECREMENT));
  hipStreamBatchMemOpParams steps[] = {{.writeValue = {hipStreamMemOpWriteValue32, words + 4, {3}, DECREMENT}},
                                       {.writeValue = {hipStreamMemOpWriteValue32, words + 4, {9}, 1}}};
  EXPECT_STATUS(hipStreamBatchMemOp(stream, 2, steps, 0), hipErrorInvalidValue);
  (void)hipGetLastError();
  CHECK(hipStreamBatchMemOp(stream, 1, steps, 0));
  expect_equal("words", words.read(), {0x1'00000000 | 15, 0x3'00000000, 0xffffffff, 0x7'ffffffff, 17});
}

static void swaps() {
  auto with = [](unsigned flags, void *target, void *source, size_t bytes) {
    size_t first = 0;
    hipMemcpyAttributes how = {hipMemcpySrcAccessOrderStream, {}, {}, flags};
    return hipMemcpyBatchAsync(&target, &source, &bytes, 1, &how, &first, 1, nullptr, stream);
  };
  auto on_device = random_below<uint8_t>(5000, 256, 1), on_host = random_below<uint8_t>(5000, 256, 2);
  DeviceArray<uint8_t> device(on_device);
  uint8_t *host = (uint8_t *)memcpy(pinned, on_host.data(), on_host.size());
  struct { size_t here, there, bytes; } parts[] = {{0, 0, 4096}, {3, 9, 4500}, {21, 2, 1}, {7, 16, 20}};
  for (auto [here, there, bytes] : parts) {
    CHECK(with(SWAP, device + here, host + there, bytes));
    for (size_t i = 0; i < bytes; i++) std::swap(on_device[here + i], on_host[there + i]);
  }
  EXPECT_STATUS(with(SWAP, device, device + 7, 8), hipErrorInvalidValue);
  EXPECT_STATUS(with(SWAP, device, device + 4996, 8), hipErrorInvalidValue);
  EXPECT_STATUS(with(SWAP, device, on_host.data(), 8), hipErrorNotSupported);
  EXPECT_STATUS(with(SWAP | INDIRECT_SOURCE, device, host, 8), hipErrorInvalidValue);
  EXPECT_STATUS(with(INDIRECT_TARGET, device, host, 8), hipErrorNotSupported);
  (void)hipGetLastError();
  expect_equal("the device's bytes", device.read(), on_device);
  expect_equal("the host's bytes", std::vector(host, host + on_host.size()), on_host);
}

int main(int, char **words) {
  devices();
  CHECK(hipStreamCreate(&stream));
  CHECK(hipMalloc(&memory, MIB));
  CHECK(hipHostMalloc(&pinned, MIB));
  CHECK(hipMallocManaged(&managed, MIB));
  CHECK(hipGetFuncBySymbol(&function, (void *)nothing));
  streams(), launches(words[1]), allocations(), sharing(), copies(), images(), graphs();
  increments(), swaps();
  EXPECT(!wrong);
  return pass("flags");
}
