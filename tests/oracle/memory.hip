// Allocation, pointer queries, managed memory and peer access.
#include <sys/mman.h>

#include "oracle.h"

__global__ void add(int *target, const int *source, int amount) { target[threadIdx.x] = source[threadIdx.x] + amount; }

// Whether a kernel can write 64 words at `p`, and the next one read them.
static bool works(void *p) {
  int *first, last = 0;
  (void)hipHostMalloc((void **)&first, 256);
  for (int i = 0; i < 64; i++) first[i] = i;
  add<<<1, 64>>>((int *)p, first, 100);
  add<<<1, 64>>>(first, (int *)p, 1000);
  if (hipDeviceSynchronize() == hipSuccess) last = first[63];
  (void)hipHostFree(first);
  return last == 1163;
}

// The struct, with pointers as offsets from `p`.
static std::string attributes(void *p) {
  hipPointerAttribute_t a;
  if (hipError_t code = hipPointerGetAttributes(&a, p)) return hipGetErrorName(code);
  char text[100];
  snprintf(text, sizeof text, "type %d device %d managed %d flags %x host %s", a.type, a.device, a.isManaged,
           a.allocationFlags, !a.hostPointer ? "null" : a.hostPointer == p ? "same" : "other");
  return text;
}

// The code and all 8 bytes of each attribute but the buffer's id. Addresses are offsets from `p`.
static std::string each_attribute(void *p) {
  std::string all;
  for (int number = 0; number <= 18; number++) {
    // A context is a handle, which `pointer_attributes` looks at.
    if (IS_HIP_7 && number == HIP_POINTER_ATTRIBUTE_CONTEXT) continue;
    int64_t value = -1;
    hipError_t code = hipPointerGetAttribute(&value, (hipPointer_attribute)number, p);
    // HIP 7.15 has a type for unknown memory, which `own_memory` in additions.hip looks at.
    if (IS_HIP_7 && number == HIP_POINTER_ATTRIBUTE_MEMORY_TYPE && int(value) == 0) continue;
    if (number == HIP_POINTER_ATTRIBUTE_BUFFER_ID) value = 0;
    if (value > 1ll << 32) value -= (int64_t)p;
    all += std::to_string(number) + ":" + std::to_string(code) + "=" + std::to_string(value) + " ";
  }
  return all;
}

static int coherency(void *p) {
  int mode = -1;
  return hipMemRangeGetAttribute(&mode, 4, hipMemRangeAttributeCoherencyMode, p, 4) ? -2 : mode;
}

static int stray;
static char *p;
static size_t size;
static unsigned flags;

SECTION(device_memory) {
  CODE(hipMalloc(nullptr, 8));
  CODE(hipMalloc(&p, 0));
  VALUE(p == nullptr);
  CODE(hipMalloc(&p, SIZE_MAX));
  CODE(hipMalloc(&p, 1ull << 40));
  CODE(hipMalloc(&p, 1000));
  VALUE((uintptr_t)p % 256);
  VALUE(works(p));
  VALUE(attributes(p + 8));
  VALUE(each_attribute(p + 8));
  VALUE(coherency(p));
  char *base;
  CODE(hipMemGetAddressRange((void **)&base, &size, p + 999));
  VALUE(base == p && size == 1000);
  CODE(hipMemGetAddressRange((void **)&base, &size, p + 1000));
  CODE(hipMemGetAddressRange((void **)&base, &size, nullptr));
  AMD_CRASHES(hipMemGetAddressRange(nullptr, nullptr, p), hipSuccess);
  CODE(hipMemPtrGetInfo(p + 1, &size));
  VALUE(size);
  CODE(hipMemPtrGetInfo(&stray, &size));
  AMD_CRASHES(hipMemPtrGetInfo(p, nullptr), hipErrorInvalidValue);
  CODE(hipHostGetFlags(&flags, p));
  CODE(hipHostGetDevicePointer((void **)&base, p, 0));
  CODE(hipFree(&stray));
  CODE(hipFree(nullptr));
  CODE(hipFree(p));
  CODE(hipFree(p));
  VALUE(attributes(p));
  size_t free, total;
  CODE(hipMemGetInfo(&free, &total));
  VALUE(free <= total && free > total / 2);
  CODE(hipMemGetInfo(nullptr, nullptr));
}

SECTION(kinds_of_device_memory) {
  for (unsigned kind : {hipDeviceMallocDefault, hipDeviceMallocFinegrained, hipDeviceMallocUncached, hipDeviceMallocContiguous}) {
    CODE(hipExtMallocWithFlags((void **)&p, 5000, kind));
    VALUE(works(p));
    VALUE(attributes(p));
    if (kind == hipDeviceMallocFinegrained && is_radeon())
      DIFFERS(coherency(p), hipMemRangeCoherencyModeCoarseGrain, hipMemRangeCoherencyModeFineGrain,
              "Without xGMI, ROCm gives coarse-grained memory where fine-grained is asked for");
    else if (kind <= hipDeviceMallocFinegrained) VALUE(coherency(p));
    CODE(hipFree(p));
  }
  CODE(hipExtMallocWithFlags((void **)&p, 8, 5));
  CODE(hipExtMallocWithFlags(nullptr, 8, 0));
  CODE(hipExtMallocWithFlags((void **)&p, 0, hipDeviceMallocFinegrained));
  CODE(hipExtMallocWithFlags((void **)&p, 4, hipMallocSignalMemory));
  CODE(hipExtMallocWithFlags((void **)&p, 8, hipMallocSignalMemory));
  *(uint64_t *)p = 7;
  VALUE(attributes(p));
  CODE(hipFree(p));
}

SECTION(pitched) {
  size_t pitch = 0;
  CODE(hipMallocPitch((void **)&p, &pitch, 300, 5));
  VALUE(pitch);
  CODE(hipMemPtrGetInfo(p, &size));
  VALUE(size);
  CODE(hipFree(p));
  CODE(hipMallocPitch((void **)&p, &pitch, 0, 5));
  VALUE(p == nullptr);
  CODE(hipMallocPitch(nullptr, &pitch, 1, 1));
  CODE(hipMallocPitch((void **)&p, nullptr, 1, 1));
  CODE(hipMallocPitch((void **)&p, &pitch, SIZE_MAX, 1));
  CODE(hipMallocPitch((void **)&p, &pitch, 1 << 20, 1 << 20));
  CODE(hipMemAllocPitch((void **)&p, &pitch, 513, 2, 4));
  VALUE(pitch);
  VALUE(works(p + pitch));
  CODE(hipFree(p));
  CODE(hipMemAllocPitch((void **)&p, &pitch, 16, 2, 2));
  CODE(hipMemAllocPitch((void **)&p, &pitch, 0, 2, 4));
}

SECTION(pinned) {
  const unsigned kinds[] = {0, hipHostMallocPortable | hipHostMallocMapped, hipHostMallocCoherent, hipHostMallocNonCoherent,
                            hipHostMallocMapped | hipHostMallocWriteCombined, hipHostMallocNumaUser | hipHostMallocCoherent};
  for (unsigned kind : kinds) {
    CODE(hipHostMalloc((void **)&p, 300, kind));
    VALUE((uintptr_t)p % 4096);
    VALUE(works(p) && ((int *)p)[1] == 101);
    VALUE(attributes(p + 4));
    VALUE(coherency(p));
    CODE(hipHostGetFlags(&flags, p + 4));
    VALUE(flags);
    CODE(hipHostFree(p));
  }
  CODE(hipHostMalloc((void **)&p, 8, hipHostMallocCoherent | hipHostMallocNonCoherent));
  DIFFERS(hipHostMalloc((void **)&p, 8, 0x100), hipSuccess, hipErrorInvalidValue, "We refuse flags that HIP does not define");
  CODE(hipHostMalloc(nullptr, 8, 0));
  CODE(hipHostMalloc((void **)&p, 0, 0));
  CODE(hipHostMalloc((void **)&p, SIZE_MAX, 0));
  CODE(hipHostAlloc((void **)&p, 8, hipHostMallocCoherent));
  CODE(hipHostAlloc((void **)&p, 256, hipHostMallocMapped));
  VALUE(each_attribute(p + 8));
  char *on_device;
  CODE(hipHostGetDevicePointer((void **)&on_device, p + 8, 0));
  VALUE(on_device - p);
  CODE(hipHostGetDevicePointer((void **)&on_device, p, 1));
  CODE(hipHostGetDevicePointer(nullptr, p, 0));
  CODE(hipHostGetDevicePointer((void **)&on_device, &stray, 0));
  CODE(hipHostGetFlags(nullptr, p));
  CODE(hipHostGetFlags(&flags, &stray));
  CODE(hipFreeHost(p));
  CODE(hipFreeHost(p));
  CODE(hipMallocHost((void **)&p, 256));
  VALUE(works(p));
  CODE(hipFree(p));
  CODE(hipMemAllocHost((void **)&p, 256));
  VALUE(attributes(p));
  CODE(hipHostFree(p));
  CODE(hipHostFree(nullptr));
  CODE(hipHostFree(&stray));
}

SECTION(registered) {
  char *pages = (char *)mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *on_device;
  CODE(hipHostRegister(nullptr, 8, 0));
  CODE(hipHostRegister(pages, 0, 0));
  CODE(hipHostRegister(pages, 8, 16));
  CODE(hipHostRegister(pages + 4000, 5000, hipHostRegisterMapped));
  CODE(hipHostGetDevicePointer((void **)&on_device, pages + 4004, 0));
  VALUE(works(on_device) && *(int *)(pages + 4004) == 100);
  VALUE(on_device == pages + 4004);
  VALUE(attributes(pages + 4004));
  CODE(hipHostGetFlags(&flags, pages + 4000));
  CODE(hipMemPtrGetInfo(pages + 4004, &size));
  VALUE(size);
  CODE(hipHostFree(pages + 4000));
  CODE(hipHostUnregister(pages));
  CODE(hipHostUnregister(nullptr));
  CODE(hipHostUnregister(pages + 4000));
  CODE(hipHostUnregister(pages + 4000));
  munmap(pages, 3 * 4096);
  CODE(hipHostRegister(pages, 4096, 0));
}

SECTION(pointer_attributes) {
  hipPointerAttribute_t all;
  CODE(hipPointerGetAttributes(&all, nullptr));
  CODE(hipPointerGetAttributes(nullptr, &stray));
  VALUE(attributes(&stray));
  VALUE(each_attribute(&stray));
  CODE(hipPointerGetAttribute(&size, HIP_POINTER_ATTRIBUTE_MAPPED, nullptr));
  CODE(hipPointerGetAttribute(nullptr, HIP_POINTER_ATTRIBUTE_MAPPED, &stray));

  unsigned ids[2] = {};
  for (unsigned &id : ids) {
    CODE(hipMalloc(&p, 64));
    CODE(hipPointerGetAttribute(&id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, p));
    CODE(hipFree(p));
  }
  VALUE(ids[0] != ids[1]);

  CODE(hipSetDevice(1));
  CODE(hipMalloc(&p, 64));
  CODE(hipSetDevice(0));
  hipCtx_t owner = nullptr, second;
  CODE(hipDevicePrimaryCtxRetain(&second, 1));
  CODE(hipPointerGetAttribute(&owner, HIP_POINTER_ATTRIBUTE_CONTEXT, p)), VALUE(owner == second);
  CODE(hipPointerGetAttribute(&owner, HIP_POINTER_ATTRIBUTE_CONTEXT, &stray));
  int ordinal = 9, on = 1, bad = 2, is_set = 0;
  hipPointer_attribute wanted[] = {HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS};
  void *values[] = {&ordinal, &is_set};
  CODE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, p + 4));
  CODE(hipDrvPointerGetAttributes(2, wanted, values, p));
  VALUE(ordinal * 10 + is_set);
  CODE(hipDrvPointerGetAttributes(2, wanted, values, &stray));
  VALUE(ordinal * 10 + is_set);
  CODE(hipDrvPointerGetAttributes(0, wanted, values, p));
  CODE(hipDrvPointerGetAttributes(2, nullptr, values, p));
  CODE(hipDrvPointerGetAttributes(2, wanted, nullptr, p));
  CODE(hipDrvPointerGetAttributes(2, wanted, values, nullptr));
  CODE(hipPointerSetAttribute(&bad, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
  CODE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_MAPPED, p));
  CODE(hipPointerSetAttribute(nullptr, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, p));
  CODE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, nullptr));
  CODE(hipPointerSetAttribute(&on, HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS, &stray));
  CODE(hipFree(p));
}

SECTION(managed) {
  CODE(hipMallocManaged((void **)&p, 0));
  CODE(hipMallocManaged((void **)nullptr, 8));
  CODE(hipMallocManaged((void **)&p, 8, hipMemAttachSingle));
  CODE(hipMallocManaged((void **)&p, 8192, hipMemAttachHost));
  VALUE(works(p) && *(int *)p == 100);
  VALUE(attributes(p));
  VALUE(each_attribute(p + 8));

  hipStream_t stream, stale;
  CODE(hipStreamCreate(&stream));
  CODE(hipStreamCreate(&stale));
  CODE(hipStreamDestroy(stale));
  CODE(hipMemPrefetchAsync(p, 8192, 0, stream));
  CODE(hipMemPrefetchAsync(p, 8192, hipCpuDeviceId, stream));
  CODE(hipMemPrefetchAsync(p, 8193, 0, stream));
  CODE(hipMemPrefetchAsync(p, 0, 0, stream));
  CODE(hipMemPrefetchAsync(nullptr, 8, 0, stream));
  CODE(hipMemPrefetchAsync(p, 8, 2, stream));
  CODE(hipMemPrefetchAsync(nullptr, 0, 2, stale));
  CODE(hipMemPrefetchAsync(p, 8193, 2, stream));
  AMD_CRASHES_IN(7, hipMemPrefetchAsync(p, 8, 2, stale), hipErrorContextIsDestroyed);
  CODE(hipMemPrefetchAsync(&stray, 4, 0, stream));
  CODE(hipStreamAttachMemAsync(stream, p, 0, hipMemAttachSingle));
  CODE(hipStreamAttachMemAsync(nullptr, p, 8192, hipMemAttachGlobal));
  CODE(hipStreamAttachMemAsync(nullptr, p, 0, hipMemAttachSingle));
  CODE(hipStreamAttachMemAsync(stream, p, 8, hipMemAttachHost));
  CODE(hipStreamAttachMemAsync(stream, p, 0, 8));
  CODE(hipStreamAttachMemAsync(stream, nullptr, 0, hipMemAttachHost));
  CODE(hipStreamAttachMemAsync(stream, &stray, 4, hipMemAttachHost));
  AMD_CRASHES_IN(7, hipStreamAttachMemAsync(stale, p, 0, hipMemAttachHost), hipErrorContextIsDestroyed);
  CODE(hipStreamSynchronize(stream));
  CODE(hipStreamDestroy(stream));

  CODE(hipMemAdvise(p, 8192, hipMemAdviseSetReadMostly, 99));
  CODE(hipMemAdvise(p, 8192, hipMemAdviseSetPreferredLocation, 1));
  CODE(hipMemAdvise(p, 8192, hipMemAdviseSetAccessedBy, hipCpuDeviceId));
  CODE(hipMemAdvise(p, 8192, hipMemAdviseUnsetCoarseGrain, 0));
  CODE(hipMemAdvise(p, 8192, hipMemAdviseSetAccessedBy, 2));
  CODE(hipMemAdvise(p, 8193, hipMemAdviseSetReadMostly, 0));
  CODE(hipMemAdvise(p, 0, hipMemAdviseSetReadMostly, 0));
  CODE(hipMemAdvise(nullptr, 8, hipMemAdviseSetReadMostly, 0));
  CODE(hipMemAdvise(&stray, 4, hipMemAdviseSetReadMostly, 0));
  CODE(hipMemAdvise(p, 8, (hipMemoryAdvise)7, 0));

  int value = 0, *values[] = {&value};
  size_t sizes[] = {1};
  hipMemRangeAttribute wanted[] = {hipMemRangeAttributePreferredLocation};
  VALUE(coherency(p));
  CODE(hipMemRangeGetAttribute(&value, 4, hipMemRangeAttributeReadMostly, p, 8192));
  CODE(hipMemRangeGetAttribute(nullptr, 4, hipMemRangeAttributeReadMostly, p, 8192));
  CODE(hipMemRangeGetAttribute(&value, 3, hipMemRangeAttributeReadMostly, p, 8192));
  CODE(hipMemRangeGetAttribute(&value, 4, hipMemRangeAttributeReadMostly, p, 0));
  CODE(hipMemRangeGetAttribute(&value, 4, hipMemRangeAttributeReadMostly, &stray, 4));
  CODE(hipMemRangeGetAttributes((void **)values, sizes, wanted, 1, p, 8192));
  CODE(hipMemRangeGetAttributes((void **)values, sizes, wanted, 0, p, 8192));
  CODE(hipMemRangeGetAttributes(nullptr, sizes, wanted, 1, p, 8192));
  CODE(hipFree(p));
}

SECTION(peers) {
  int value = 9;
  uint32_t type, hops;
  for (int peer : {0, 1, 2, -1}) {
    CODE(hipDeviceCanAccessPeer(&value, 0, peer));
    VALUE(value);
  }
  CODE(hipDeviceCanAccessPeer(nullptr, 0, 1));
  for (int attribute = 0; attribute <= 4; attribute++) {
    CODE(hipDeviceGetP2PAttribute(&value, (hipDeviceP2PAttr)attribute, 1, 0));
    VALUE(value);
  }
  CODE(hipDeviceGetP2PAttribute(&value, hipDevP2PAttrAccessSupported, 0, 0));
  CODE(hipDeviceGetP2PAttribute(&value, hipDevP2PAttrAccessSupported, 0, 2));
  CODE(hipDeviceGetP2PAttribute(nullptr, hipDevP2PAttrAccessSupported, 0, 1));
  CODE(hipExtGetLinkTypeAndHopCount(0, 1, &type, &hops));
  VALUE(type * 10 + hops);
  CODE(hipExtGetLinkTypeAndHopCount(0, 0, &type, &hops));
  CODE(hipExtGetLinkTypeAndHopCount(0, 2, &type, &hops));
  CODE(hipExtGetLinkTypeAndHopCount(-1, 1, &type, &hops));
  CODE(hipExtGetLinkTypeAndHopCount(0, 1, nullptr, &hops));

  char *before, *after;
  CODE(hipSetDevice(1));
  CODE(hipMalloc(&before, 256));
  CODE(hipSetDevice(0));
  CODE(hipDeviceDisablePeerAccess(1));
  CODE(hipDeviceEnablePeerAccess(1, 1));
  CODE(hipDeviceEnablePeerAccess(0, 0));
  CODE(hipDeviceEnablePeerAccess(2, 0));
  CODE(hipDeviceEnablePeerAccess(1, 0));
  CODE(hipDeviceEnablePeerAccess(1, 0));
  CODE(hipSetDevice(1));
  CODE(hipMalloc(&after, 40 << 20));
  CODE(hipSetDevice(0));
  VALUE(works(before) && works(after));
  CODE(hipMemcpy(&value, after + 8, 4, hipMemcpyDeviceToHost));
  VALUE(value);
  CODE(hipDeviceDisablePeerAccess(0));
  CODE(hipDeviceDisablePeerAccess(1));

  hipCtx_t peer;
  CODE(hipDevicePrimaryCtxRetain(&peer, 1));
  CODE(hipCtxEnablePeerAccess(peer, 0));
  DIFFERS(hipDeviceEnablePeerAccess(1, 0), hipSuccess, hipErrorPeerAccessAlreadyEnabled,
          "ROCm's hipCtxEnablePeerAccess and hipCtxDisablePeerAccess do nothing");
  CODE(hipCtxDisablePeerAccess(peer));
  DIFFERS(hipCtxEnablePeerAccess(nullptr, 0), hipSuccess, hipErrorInvalidContext,
          "ROCm's hipCtxEnablePeerAccess and hipCtxDisablePeerAccess do nothing");
}
