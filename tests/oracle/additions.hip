// The functions that ROCm 6.3 lacks.
// oracle: only HIP 7
#include <utility>

#include "transfer.h"

__global__ void add(int *out, int amount) { atomicAdd(out, amount); }
__global__ void with_lds(int *out) {
  __shared__ int fixed[1024];
  fixed[threadIdx.x] = *out;
  __syncthreads();
  *out = fixed[1];
}

// A word that kernels add to.
struct Sum {
  int *word, amount = 1;
  void *arguments[2] = {&word, &amount};

  Sum() {
    if (hipHostMalloc(&word, 8)) abort();
    memset(word, 0, 8);
  }
  int take() { return hipDeviceSynchronize() ? -1 : std::exchange(*word, 0); }
};

SECTION(launches) {
  Sum sum;
  hipFunction_t function;
  hipLaunchAttribute cooperative = {hipLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  hipLaunchConfig_t config = {{2, 3}, 5, 0, new_stream()};
  CODE(hipLaunchKernelExC(&config, (void *)add, sum.arguments)), VALUE(sum.take());
  config.attrs = &cooperative, config.numAttrs = 1;
  CODE(hipLaunchKernelExC(&config, (void *)add, sum.arguments)), VALUE(sum.take());
  CODE(hipLaunchKernelExC(WITH(config, blockDim = 1025), (void *)add, sum.arguments));
  CODE(hipLaunchKernelExC(&config, nullptr, sum.arguments));
  CODE(hipLaunchKernelExC(nullptr, (void *)add, sum.arguments));

  HIP_LAUNCH_CONFIG driver = {2, 1, 2, 3, 3, 1, 0, config.stream};
  CODE(hipGetFuncBySymbol(&function, (void *)add));
  CODE(hipDrvLaunchKernelEx(&driver, function, sum.arguments, nullptr)), VALUE(sum.take());
  CODE(hipDrvLaunchKernelEx(WITH(driver, gridDimX = 0), function, sum.arguments, nullptr));
  CODE(hipDrvLaunchKernelEx(&driver, nullptr, sum.arguments, nullptr));
  CODE(hipDrvLaunchKernelEx(nullptr, function, sum.arguments, nullptr));

  size_t bytes = 0;
  for (int blocks : {1, 2, 4}) {
    CODE(hipOccupancyAvailableDynamicSMemPerBlock(&bytes, (void *)with_lds, blocks, 64));
    if (!is_radeon()) VALUE(bytes);
  }
  CODE(hipOccupancyAvailableDynamicSMemPerBlock(&bytes, (void *)with_lds, 0, 64));
  CODE(hipOccupancyAvailableDynamicSMemPerBlock(nullptr, (void *)with_lds, 1, 64));
}

SECTION(streams) {
  hipStream_t first = new_stream(), second = new_stream();
  unsigned long long ids[2];
  CODE(hipStreamGetId(first, &ids[0])), CODE(hipStreamGetId(second, &ids[1])), VALUE(ids[0] != ids[1]);
  CODE(hipStreamGetId(first, nullptr));

  const auto policy = hipLaunchAttributeSynchronizationPolicy;
  hipStreamAttrValue value = {};
  CODE(hipStreamGetAttribute(first, policy, &value)), VALUE(+value.syncPolicy);
  value.syncPolicy = hipSyncPolicyYield;
  CODE(hipStreamSetAttribute(first, policy, &value));
  CODE(hipStreamCopyAttributes(second, first));
  value = {};
  CODE(hipStreamGetAttribute(second, policy, &value)), VALUE(+value.syncPolicy);
  CODE(hipStreamGetAttribute(second, hipLaunchAttributePriority, &value)), VALUE(value.priority);
  CODE(hipStreamSetAttribute(first, policy, WITH(value, syncPolicy = hipSynchronizationPolicy(9))));
  CODE(hipStreamSetAttribute(first, policy, nullptr));
  CODE(hipStreamGetAttribute(first, policy, nullptr));
  CODE(hipStreamGetAttribute(first, hipLaunchAttributeCooperative, &value));

  Sum sum;
  hipEvent_t event;
  CODE(hipEventCreate(&event));
  add<<<1, 7, 0, first>>>(sum.word, 1);
  CODE(hipEventRecordWithFlags(event, first, hipEventRecordDefault));
  CODE(hipEventSynchronize(event)), VALUE(*sum.word);
  CODE(hipEventRecordWithFlags(event, first, 2));
  CODE(hipEventRecordWithFlags(nullptr, first, hipEventRecordDefault));

  hipStreamBatchMemOpParams batch[2] = {};
  batch[0].waitValue = {hipStreamMemOpWaitValue32, sum.word, {7}, hipStreamWaitValueEq};
  batch[1].writeValue = {hipStreamMemOpWriteValue32, sum.word + 1, {9}};
  DIFFERS(hipStreamBatchMemOp(second, 2, batch, 0), hipErrorInvalidValue, hipSuccess, "ROCm 7.2 refuses every batch, by a slip in its check");
  CODE(hipStreamSynchronize(second)), VALUE(on_amd() || sum.word[1] == 9);
  CODE(hipStreamBatchMemOp(second, 2, nullptr, 0));
  CODE(hipStreamBatchMemOp(second, 2, batch, 1));
}

SECTION(fills) {
  char *rows = on_device(512, 1);
  hipStream_t stream = new_stream();
  CODE(hipMemsetD2D8(rows + 1, 64, 1, 3, 2)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D8Async(rows + 5, 64, 2, 3, 3, stream)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D16(rows + 8, 64, 0x304, 4, 2)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D16Async(rows + 16, 64, 0x506, 4, 3, stream)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D32(rows + 24, 64, 0x708090a, 4, 2)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D32Async(rows + 40, 64, 0xb0c0d0e, 4, 3, stream)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D8(nullptr, 64, 1, 3, 2));
  CODE(hipMemsetD2D16(rows + 256, 64, 0x102, 64, 2)), VALUE(fetch(rows, 512));
  CODE(hipMemsetD2D8(rows, 64, 1, 60, 9));
  CODE(hipMemsetD2D8(rows, 64, 1, 0, 2));
}

SECTION(copies) {
  char *a = on_device(256, 1), *b = on_device(256, 2);
  hipStream_t stream = new_stream();
  Bytes host(256, 3);
  void *targets[] = {a + 1, a + 100}, *sources[] = {b + 7, host + 2};
  size_t sizes[] = {30, 41}, failed = 0;
  CODE(hipMemcpyBatchAsync(targets, sources, sizes, 2, nullptr, nullptr, 0, &failed, stream)), VALUE(fetch(a, 256));
  CODE(hipMemcpyBatchAsync(targets, sources, sizes, 0, nullptr, nullptr, 0, &failed, stream));
  CODE(hipMemcpyBatchAsync(nullptr, sources, sizes, 2, nullptr, nullptr, 0, &failed, stream));

  hipMemcpy3DBatchOp box = {};
  box.src.type = box.dst.type = hipMemcpyOperandTypePointer;
  box.src.op.ptr = {b, 8, 4}, box.dst.op.ptr = {a, 16, 3};
  box.extent = {5, 2, 2}, box.srcAccessOrder = hipMemcpySrcAccessOrderStream;
  CODE(hipMemcpy3DBatchAsync(1, &box, &failed, 0, stream)), VALUE(fetch(a, 256));
  CODE(hipMemcpy3DBatchAsync(1, &box, &failed, 1, stream));
  CODE(hipMemcpy3DBatchAsync(1, nullptr, &failed, 0, stream));

  CODE(hipSetDevice(1));
  char *there = on_device(256, 4);
  CODE(hipSetDevice(0));
  hipMemcpy3DPeerParms peer = {};
  peer.srcPtr = {b, 16, 16, 4}, peer.dstPtr = {there, 8, 8, 4}, peer.dstDevice = 1, peer.extent = {7, 3, 2};
  CODE(hipMemcpy3DPeer(&peer));
  CODE(hipMemcpy3DPeerAsync(WITH(peer, dstPos.z = 2), stream));
  CODE(hipStreamSynchronize(stream)), VALUE(fetch(there, 256));
  CODE(hipMemcpy3DPeer(WITH(peer, srcDevice = 2)));
  CODE(hipMemcpy3DPeer(nullptr));
}

SECTION(memory) {
  char *managed;
  const hipMemLocation here = {hipMemLocationTypeDevice, 0}, host = {hipMemLocationTypeHost}, nowhere = {hipMemLocationTypeDevice, 2};
  CODE(hipMallocManaged(&managed, 4096));
  for (hipMemLocation location : {here, host, nowhere}) {
    CODE(hipMemAdvise_v2(managed, 4096, hipMemAdviseSetPreferredLocation, location));
    CODE(hipMemPrefetchAsync_v2(managed, 4096, location, 0, nullptr));
  }
  CODE(hipMemAdvise_v2(managed, 4097, hipMemAdviseSetReadMostly, here));
  CODE(hipMemPrefetchAsync_v2(managed, 4096, here, 1, nullptr));

  const auto dma_buf = hipMemRangeHandleTypeDmaBufFd;
  on_device(4096);
  char *large, *second = on_device(4096);
  int fd = -1;
  CODE(hipMalloc(&large, 40 << 20));
  CODE(hipMemGetHandleForAddressRange(&fd, large, 4096, dma_buf, 0)), VALUE(close(fd));
  CODE(hipMemGetHandleForAddressRange(&fd, nullptr, 4096, dma_buf, 0));
  AMD_CRASHES(hipMemGetHandleForAddressRange(nullptr, large, 4096, dma_buf, 0), hipErrorInvalidValue);
  DIFFERS(hipMemGetHandleForAddressRange(&fd, second, 4096, dma_buf, 0), hipSuccess, hipErrorNotSupported,
          "A dma-buf has no offset, so none is given for memory that shares a buffer of the driver's");
}

SECTION(graphs) {
  Sum sum;
  hipGraph_t graph;
  hipGraphNode_t node;
  hipGraphExec_t executable;
  hipGraphNodeParams given = {hipGraphNodeTypeKernel};
  given.kernel = {dim3(2), nullptr, (void *)add, dim3(3), sum.arguments, 0};
  CODE(hipGraphCreate(&graph, 0)), CODE(hipGraphAddNode(&node, graph, nullptr, 0, &given));
  sum.amount = 5;
  CODE(hipGraphNodeSetParams(node, &given));
  CODE(hipGraphNodeSetParams(node, nullptr));
  CODE(hipGraphInstantiateWithFlags(&executable, graph, hipGraphInstantiateFlagAutoFreeOnLaunch));
  CODE(hipGraphLaunch(executable, nullptr)), VALUE(sum.take());
  unsigned long long flags = 9;
  CODE(hipGraphExecGetFlags(executable, &flags)), VALUE(flags);
  CODE(hipGraphExecGetFlags(executable, nullptr));
}

SECTION(libraries) {
  const char *path = "kernels/parts.bundle", *name;
  Bytes image(1 << 16);
  FILE *file = fopen(path, "rb");
  if (!file || !fread(image, 1, image.size(), file) || !feof(file)) abort();
  unsigned count = 0;
  hipModule_t module;
  CODE(hipModuleLoadFatBinary(&module, image));
  CODE(hipModuleGetFunctionCount(&count, module)), VALUE(count);
  CODE(hipModuleGetFunctionCount(nullptr, module));
  CODE(hipModuleLoadFatBinary(&module, nullptr));

  hipLibrary_t library, owner;
  hipJitOption *no_options = nullptr;
  hipKernel_t kernel, all[2] = {};
  CODE(hipLibraryLoadFromFile(&library, path, no_options, nullptr, 0, nullptr, nullptr, 0));
  CODE(hipLibraryGetKernelCount(&count, library)), VALUE(count);
  CODE(hipLibraryUnload(library));
  CODE(hipLibraryLoadData(&library, nullptr, no_options, nullptr, 0, nullptr, nullptr, 0));
  CODE(hipLibraryLoadData(&library, image, no_options, nullptr, 0, nullptr, nullptr, 0));
  CODE(hipLibraryGetKernel(&kernel, library, "none"));
  CODE(hipLibraryGetKernel(&kernel, library, "read_outside"));
  CODE(hipKernelGetName(&name, kernel)), VALUE(name);
  CODE(hipKernelGetLibrary(&owner, kernel)), VALUE(owner == library);
  CODE(hipLibraryEnumerateKernels(all, 2, library)), VALUE((all[0] == kernel) + (all[1] == kernel));
  Sum sum;
  *sum.word = 5;
  CODE(hipLaunchKernel(kernel, 1, 1, sum.arguments, 0, nullptr)), VALUE(sum.take());
  CODE(hipKernelGetName(nullptr, kernel)), CODE(hipKernelGetLibrary(&owner, nullptr));
  CODE(hipLibraryUnload(library)), CODE(hipLibraryUnload(nullptr));
}

SECTION(entry_points) {
  void *function;
  hipDriverEntryPointQueryResult status;
  for (unsigned long long flags : {hipEnableDefault, hipEnableLegacyStream, hipEnablePerThreadDefaultStream}) {
    CODE(hipGetDriverEntryPoint("hipMemcpy", &function, flags, &status)), VALUE(+status);
    VALUE(function == dlsym(RTLD_DEFAULT, "hipMemcpy")), VALUE(function == dlsym(RTLD_DEFAULT, "hipMemcpy_spt"));
  }
  CODE(hipGetDriverEntryPoint_spt("hipMemcpy", &function, hipEnableDefault, &status));
  VALUE(function == dlsym(RTLD_DEFAULT, "hipMemcpy_spt"));
  CODE(hipGetDriverEntryPoint("hipNothing", &function, hipEnableDefault, &status)), VALUE(+status);
  CODE(hipGetDriverEntryPoint("hipMemcpy", &function, 7, &status));
  CODE(hipGetDriverEntryPoint("hipMemcpy", nullptr, hipEnableDefault, &status));
}

SECTION(batch_nodes) {
  uint32_t *words;
  hipCtx_t context;
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipGraphNode_t node;
  hipGraphNodeType type;
  if (hipHostMalloc(&words, 8) || hipDevicePrimaryCtxRetain(&context, 0) || hipGraphCreate(&graph, 0)) abort();
  hipStreamBatchMemOpParams steps[2] = {};
  steps[0].writeValue = {hipStreamMemOpWriteValue32, words, {5}};
  steps[1].waitValue = {hipStreamMemOpWaitValue32, words, {5}, hipStreamWaitValueEq};
  hipBatchMemOpNodeParams good = {context, 2, steps, 0}, seen = {};
  for (hipBatchMemOpNodeParams bad : {hipBatchMemOpNodeParams{nullptr, 2, steps, 0}, {context, 0, steps, 0},
                                      {context, 257, steps, 0}, {context, 2, nullptr, 0}, {context, 2, steps, 1}})
    CODE(hipGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &bad));
  CODE(hipGraphAddBatchMemOpNode(&node, graph, nullptr, 0, nullptr));
  CODE(hipGraphAddBatchMemOpNode(&node, graph, nullptr, 0, &good));
  CODE(hipGraphNodeGetType(node, &type)), VALUE(type);
  CODE(hipGraphBatchMemOpNodeGetParams(node, nullptr));
  CODE(hipGraphBatchMemOpNodeGetParams(node, &seen));
  VALUE(seen.count), VALUE(seen.ctx == context), VALUE(seen.paramArray[1].waitValue.flags);
  good.count = 1;
  CODE(hipGraphBatchMemOpNodeSetParams(node, nullptr)), CODE(hipGraphBatchMemOpNodeSetParams(node, &good));
  CODE(hipGraphBatchMemOpNodeGetParams(node, &seen)), VALUE(seen.count);
  CODE(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CODE(hipGraphExecBatchMemOpNodeSetParams(executable, node, nullptr));
  CODE(hipGraphExecBatchMemOpNodeSetParams(executable, node, &good));
}

SECTION(access_of_an_allocating_node) {
  hipGraph_t graph;
  hipGraphNode_t node;
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  hipMemAllocNodeParams given = {{hipMemAllocationTypePinned, hipMemHandleTypeNone, access.location}, &access, 1, 4096}, seen;
  CODE(hipGraphCreate(&graph, 0)), CODE(hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &given));
  CODE(hipGraphMemAllocNodeGetParams(node, &seen)), VALUE(seen.accessDescCount), VALUE(seen.accessDescs[0].flags);
}

SECTION(links) {
  hipLinkState_t link;
  hipJitOption option = hipJitOptionMaxRegisters;
  void *value = (void *)32, *image;
  char bytes[] = "no code";
  size_t size;
  CODE(hipLinkCreate(0, nullptr, nullptr, nullptr)), CODE(hipLinkCreate(1, &option, nullptr, &link));
  CODE(hipLinkCreate(1, &option, &value, &link)), CODE(hipLinkCreate(0, nullptr, nullptr, &link));
  CODE(hipLinkAddData(link, hipJitInputSpirv, nullptr, 8, "", 0, nullptr, nullptr));
  CODE(hipLinkAddData(link, hipJitInputSpirv, bytes, 0, "", 0, nullptr, nullptr));
  CODE(hipLinkAddData(link, hipJitInputPtx, bytes, 8, "", 0, nullptr, nullptr));
  CODE(hipLinkAddData(nullptr, hipJitInputSpirv, bytes, 8, "", 0, nullptr, nullptr));
  CODE(hipLinkAddFile(nullptr, hipJitInputSpirv, "none", 0, nullptr, nullptr));
  CODE(hipLinkAddFile(link, hipJitInputCubin, "none", 0, nullptr, nullptr));
  CODE(hipLinkAddFile(link, hipJitInputSpirv, "none", 0, nullptr, nullptr));
  CODE(hipLinkComplete(link, nullptr, &size)), CODE(hipLinkComplete(nullptr, &image, &size));
  DIFFERS(hipLinkAddData(link, hipJitInputLLVMBitcode, bytes, 8, "", 0, nullptr, nullptr), hipErrorInvalidValue, hipSuccess, "We link LLVM bitcode as well as SPIR-V");
  CODE(hipLinkDestroy(link)), CODE(hipLinkDestroy(link));
}

SECTION(a_library_of_junk) {
  hipLibrary_t library;
  hipKernel_t kernel;
  hipJitOption *no_options = nullptr;
  static const char junk[256] = "These words are no code object, and no bundle either";
  CODE(hipLibraryLoadData(&library, junk, no_options, nullptr, 0, nullptr, nullptr, 0));
  CODE(hipLibraryGetKernel(&kernel, library, "any")), CODE(hipLibraryUnload(library));
}

SECTION(scratch_limits) {
  size_t bytes = 1;
  CODE(hipDeviceGetLimit(&bytes, hipExtLimitScratchMin)), VALUE(bytes);
  CODE(hipDeviceGetLimit(&bytes, hipExtLimitScratchMax)), VALUE(bytes >= 4ull << 30);
  CODE(hipDeviceSetLimit(hipExtLimitScratchCurrent, 1ull << 40));
  CODE(hipDeviceSetLimit(hipExtLimitScratchMin, 0)), CODE(hipDeviceSetLimit(hipExtLimitScratchMax, 0));
}

SECTION(widths_and_borders) {
  size_t width = 0;
  hipChannelFormatDesc pair = hipCreateChannelDesc<float2>(), empty = {};
  CODE(hipDeviceGetTexture1DLinearMaxWidth(&width, &pair, 0)), VALUE(width);
  CODE(hipDeviceGetTexture1DLinearMaxWidth(nullptr, &pair, 0)), CODE(hipDeviceGetTexture1DLinearMaxWidth(&width, nullptr, 0));
  CODE(hipDeviceGetTexture1DLinearMaxWidth(&width, &empty, 0)), CODE(hipDeviceGetTexture1DLinearMaxWidth(&width, &pair, 9));
  textureReference reference = {};
  float colour[4] = {};
  CODE(hipTexRefSetBorderColor(nullptr, colour)), CODE(hipTexRefSetBorderColor(&reference, nullptr));
  CODE(hipTexRefGetBorderColor(nullptr, &reference)), CODE(hipTexRefGetBorderColor(colour, nullptr));
}

SECTION(virtual_memory_on_the_host) {
  hipMemAllocationProp wish = {hipMemAllocationTypePinned, {hipMemHandleTypeNone}, {hipMemLocationTypeHost, 0}}, seen;
  hipMemAccessDesc users[] = {{wish.location, hipMemAccessFlagsProtReadWrite}, {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite}};
  hipMemGenericAllocationHandle_t memory;
  const size_t size = 2 << 20;
  size_t granule;
  int *word;
  CODE(hipMemGetAllocationGranularity(&granule, &wish, hipMemAllocationGranularityMinimum)), VALUE(size % granule);
  CODE(hipMemCreate(&memory, size, &wish, 0));
  CODE(hipMemGetAllocationPropertiesFromHandle(&seen, memory)), VALUE(seen.location.type);
  CODE(hipMemAddressReserve((void **)&word, size, 0, nullptr, 0)), CODE(hipMemMap(word, size, 0, memory, 0));
  CODE(hipMemSetAccess(word, size, users, 2));
  *word = 40;
  add<<<1, 1>>>(word, 2);
  CODE(hipDeviceSynchronize()), VALUE(*word);
  CODE(hipMemUnmap(word, size)), CODE(hipMemRelease(memory)), CODE(hipMemAddressFree(word, size));
}

SECTION(the_start_of_memory_mapped) {
  hipMemAllocationProp wish = {hipMemAllocationTypePinned, {hipMemHandleTypeNone}, {hipMemLocationTypeDevice, 0}};
  hipMemAccessDesc user = {wish.location, hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t memory;
  const size_t size = 2 << 20;
  size_t mapped;
  int *start, *all, seen = 40;
  CODE(hipMemCreate(&memory, 2 * size, &wish, 0));
  CODE(hipMemAddressReserve((void **)&start, size, 0, nullptr, 0)), CODE(hipMemAddressReserve((void **)&all, 2 * size, 0, nullptr, 0));
  CODE(hipMemMap(start, size, 0, memory, 0)), CODE(hipMemSetAccess(start, size, &user, 1));
  CODE(hipMemPtrGetInfo(start, &mapped)), VALUE(mapped);
  CODE(hipMemcpy(start, &seen, sizeof seen, hipMemcpyHostToDevice));
  add<<<1, 1>>>(start, 2);
  CODE(hipDeviceSynchronize()), CODE(hipMemUnmap(start, size));
  CODE(hipMemMap(all, 2 * size, 0, memory, 0)), CODE(hipMemSetAccess(all, 2 * size, &user, 1));
  CODE(hipMemcpy(&seen, all, sizeof seen, hipMemcpyDeviceToHost)), VALUE(seen);
  CODE(hipMemUnmap(all, 2 * size)), CODE(hipMemRelease(memory));
  CODE(hipMemAddressFree(start, size)), CODE(hipMemAddressFree(all, 2 * size));
}

SECTION(active_contexts) {
  // On ours a reset makes the context inactive again.
  auto is_active = [] {
    int state = 99;
    return hipDevicePrimaryCtxGetState(1, nullptr, &state) ? -1 : state;
  };
  void *memory;
  CODE(hipDevicePrimaryCtxReset(1));
  CODE(hipSetDevice(1));
  VALUE(is_active());
  CODE(hipDevicePrimaryCtxReset(1));
  CODE(hipMalloc(&memory, 64));
  VALUE(is_active());
  CODE(hipFree(memory));

  hipCtx_t context;
  unsigned flags = 99;
  CODE(hipCtxCreate(&context, hipDeviceScheduleYield | hipDeviceMapHost, 1));
  CODE(hipGetDeviceFlags(&flags));
  VALUE(flags);
  CODE(hipCtxPopCurrent(&context));
}

SECTION(unknown_streams) {
  Sum sum;
  hipStream_t stale;
  hipStreamAttrValue value = {};
  unsigned long long id;
  CODE(hipStreamCreate(&stale));
  CODE(hipStreamDestroy(stale));
  CODE(hipStreamGetId(stale, &id));
  CODE(hipStreamGetAttribute(stale, hipStreamAttributeSynchronizationPolicy, &value));
  CODE(hipStreamSetAttribute(stale, hipStreamAttributeSynchronizationPolicy, &value));
  CODE(hipStreamCopyAttributes(stale, nullptr));
  CODE(hipStreamCopyAttributes(nullptr, stale));
  void *from = sum.word, *to = sum.word + 1;
  size_t bytes = 4, failed_at;
  CODE(hipMemcpyBatchAsync(&to, &from, &bytes, 1, nullptr, nullptr, 0, &failed_at, stale));
  CODE(hipExtLaunchKernel((void *)add, 1, 1, sum.arguments, 0, stale, nullptr, nullptr, 0));
  DIFFERS(hipLaunchCooperativeKernel((void *)add, 1, 1, sum.arguments, 0, stale), hipErrorInvalidHandle, hipErrorInvalidValue,
          "An unknown stream is an invalid value here, as in HIP 7.15");
  VALUE(sum.take());
}

SECTION(executables) {
  Sum sum;
  hipGraph_t graphs[2], allocating;
  hipGraphNode_t nodes[2], culprit;
  hipGraphExec_t first, second;
  hipGraphExecUpdateResult result;
  hipKernelNodeParams launch = {dim3(1), nullptr, (void *)add, dim3(1), sum.arguments, 0};
  for (int device : {1, 0}) {
    CODE(hipSetDevice(device));
    CODE(hipGraphCreate(&graphs[device], 0));
    CODE(hipGraphAddKernelNode(&nodes[device], graphs[device], nullptr, 0, &launch));
  }
  CODE(hipGraphInstantiateWithFlags(&first, graphs[0], 0));
  CODE(hipGraphInstantiateWithFlags(&second, graphs[0], 0));
  CODE(hipGraphExecUpdate(first, graphs[1], &culprit, &result));
  VALUE(int(result)), VALUE(culprit == nodes[1]);

  hipKernelNodeAttrValue attribute = {};
  attribute.cooperative = 2;
  CODE(hipGraphKernelNodeSetAttribute(nodes[0], hipKernelNodeAttributeCooperative, &attribute));
  attribute = {};
  CODE(hipGraphKernelNodeGetAttribute(nodes[0], hipKernelNodeAttributeCooperative, &attribute));
  VALUE(attribute.cooperative);

  hipMemAllocNodeParams allocation = {};
  allocation.poolProps.allocType = hipMemAllocationTypePinned;
  allocation.poolProps.location = {hipMemLocationTypeDevice, 0};
  allocation.bytesize = 4096;
  CODE(hipGraphCreate(&allocating, 0));
  CODE(hipGraphAddMemAllocNode(&culprit, allocating, nullptr, 0, &allocation));
  CODE(hipGraphInstantiateWithFlags(&first, allocating, 0));
  CODE(hipGraphInstantiateWithFlags(&second, allocating, 0));
  CODE(hipGraphExecDestroy(first));
  DIFFERS(hipGraphInstantiateWithFlags(&second, allocating, 0), hipErrorNotSupported, hipSuccess,
          "A graph that allocates can be instantiated again once its executable is destroyed, as in CUDA");
}

SECTION(drawing) {
  Sum sum;
  hipGraph_t graph;
  hipGraphNode_t node;
  hipEvent_t event;
  void *memory;
  CODE(hipMalloc(&memory, 8));
  CODE(hipEventCreate(&event));
  hipKernelNodeParams launch = {dim3(1), nullptr, (void *)add, dim3(1), sum.arguments, 0};
  hipMemsetParams fill = {memory, 1, 1, 8, 0, 8};
  hipHostNodeParams host = {[](void *) {}, nullptr};
  CODE(hipGraphCreate(&graph, 0));
  CODE(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  CODE(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, memory, sum.word, 8, hipMemcpyHostToDevice));
  CODE(hipGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
  CODE(hipGraphAddHostNode(&node, graph, nullptr, 0, &host));
  CODE(hipGraphAddEmptyNode(&node, graph, nullptr, 0));
  CODE(hipGraphAddEventRecordNode(&node, graph, nullptr, 0, event));
  CODE(hipGraphAddEventWaitNode(&node, graph, nullptr, 0, event));
  char path[] = "/tmp/graph-XXXXXX", text[8192] = "";
  int file = mkstemp(path);
  CODE(hipGraphDebugDotPrint(graph, path, hipGraphDebugDotFlagsVerbose));
  VALUE(read(file, text, sizeof text - 1) > 0 && !unlink(path));
  for (const char *word : {"KERNEL", "MEMCPY", "DtoH", "MEMSET", "HOST", "EMPTY", "EVENT_RECORD", "EVENT_WAIT"})
    VALUE(strstr(text, word) ? word : "none");
  DIFFERS(strstr(text, "HtoD") != nullptr, false, true, "A drawing gives the direction of a linear copy too");
}

SECTION(own_memory) {
  void *memory = aligned_alloc(4096, 8192);
  unsigned type = 99;
  int is_read_mostly = 99;
  DIFFERS(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, memory), hipErrorInvalidValue, hipSuccess,
          "The program's own memory has the type 'unregistered', as in HIP 7.15");
  VALUE(type);
  CODE(hipHostRegister(memory, size_t(1) << 42, 0));
  for (bool is_advised : {true, false}) {
    CODE(hipHostRegister(memory, 8192, 0));
    if (is_advised) CODE(hipMemAdvise(memory, 8192, hipMemAdviseSetReadMostly, 0));
    CODE(hipMemRangeGetAttribute(&is_read_mostly, 4, hipMemRangeAttributeReadMostly, memory, 8192));
    if (is_advised) VALUE(is_read_mostly);
    else DIFFERS(is_read_mostly, 1, 0, "Advice on registered memory ends with its registration");
    CODE(hipHostUnregister(memory));
  }
}

SECTION(loose_arguments) {
  size_t of_null = 1;
  CODE(hipMemPtrGetInfo(nullptr, &of_null)), VALUE(of_null);
  DIFFERS(hipFuncSetAttribute((void *)add, hipFuncAttribute(16), 90), hipErrorInvalidValue, hipSuccess,
          "The end marker of the attributes has HIP 7.15's number");
  size_t spare = 0;
  CODE(hipOccupancyAvailableDynamicSMemPerBlock(&spare, (void *)add, 100, 256));
  VALUE(spare > 0);

  hipMemPoolProps properties = {};
  properties.allocType = hipMemAllocationTypePinned;
  properties.handleTypes = hipMemHandleTypePosixFileDescriptor;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemPool_t pool, imported;
  int64_t wide = int64_t(0x1234) << 32;
  CODE(hipMemPoolCreate(&pool, &properties));
  CODE(hipMemPoolExportToShareableHandle(&wide, pool, properties.handleTypes, 0));
  CODE(hipMemPoolImportFromShareableHandle(&imported, (void *)wide, properties.handleTypes, 0));

  if (!has_images()) return;
  hipTextureObject_t texture;
  HIP_RESOURCE_DESC resource = {HIP_RESOURCE_TYPE_LINEAR};
  HIP_TEXTURE_DESC sampling = {};
  CODE(hipMalloc(&resource.res.linear.devPtr, 1024));
  resource.res.linear.format = HIP_AD_FORMAT_FLOAT, resource.res.linear.numChannels = 8;
  for (size_t bytes : {0, 1024}) {
    resource.res.linear.sizeInBytes = bytes;
    CODE(hipTexObjectCreate(&texture, &resource, &sampling, nullptr));
  }
}

SECTION(refused_in_a_capture) {
  void *memory;
  hipStreamAttrValue value = {};
  value.syncPolicy = hipSyncPolicySpin;
  CODE(hipMallocManaged(&memory, 4096));
  for (bool is_advice : {true, false}) {
    hipStream_t stream;
    hipGraph_t graph;
    CODE(hipStreamCreate(&stream));
    CODE(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    if (is_advice) CODE(hipMemAdvise_v2(memory, 4096, hipMemAdviseSetReadMostly, {hipMemLocationTypeDevice, 0}));
    else CODE(hipStreamSetAttribute(stream, hipStreamAttributeSynchronizationPolicy, &value));
    CODE(hipStreamEndCapture(stream, &graph));
  }
}
