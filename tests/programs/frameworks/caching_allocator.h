// PyTorch's start, its default allocators of device and pinned memory, and its sharing of tensors.
#pragma once
#include "ranks.h"
#include "tensors.h"

inline hipMemoryType type_of(const void *pointer) {
  hipPointerAttribute_t attributes;
  CHECK(hipPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

// The allocator takes segments until the device is full, and then gives its cached ones back and tries again.
inline void recover_from_full_memory() {
  std::vector<void *> segments;
  void *segment;
  hipError_t status;
  while ((status = hipMalloc(&segment, 20 * MiB)) == hipSuccess) segments.push_back(segment);
  EXPECT(status == hipErrorOutOfMemory && segments.size() >= 4);
  EXPECT_STATUS(hipGetLastError(), hipErrorOutOfMemory);
  CHECK(hipGetLastError());
  for (void *cached : segments) CHECK(hipFree(cached));
  CHECK(hipMalloc(&segment, (segments.size() - 1) * 20 * MiB));
  CHECK(hipFree(segment));
}

inline void caching_allocator() {
  int least, greatest, is_active;
  unsigned flags;
  CHECK(hipFree(nullptr));
  CHECK(hipDeviceGetStreamPriorityRange(&least, &greatest));
  // PyTorch asserts this range, and makes 32 streams of each priority in it.
  EXPECT(least == 1 && greatest <= -1);
  std::vector<hipStream_t> streams;
  for (int i = 0; i < 64; i++) streams.push_back(new_stream(-(i / 32)));
  hipStream_t compute = streams[0], transfer = streams[32];

  char *segment;
  CHECK(hipMalloc(&segment, 2 * MiB));
  CHECK(hipDevicePrimaryCtxGetState(0, &flags, &is_active));
  EXPECT(is_active);
  Tensor first{(uint32_t *)segment}, second{(uint32_t *)(segment + 1536)};
  arange(first, 5, compute);
  EXPECT(item(first, 7, compute) == 12);

  // Pinned memory is either allocated, or registered with `pinned_use_cuda_host_register`.
  uint32_t *allocated, *registered = (uint32_t *)malloc(2 * MiB);
  EXPECT(type_of(registered) == hipMemoryTypeUnregistered);
  CHECK(hipHostAlloc((void **)&allocated, 4096, hipHostAllocDefault));
  CHECK(hipHostRegister(registered, 2 * MiB, hipHostRegisterDefault));
  for (uint32_t *pinned : {allocated, registered + 1000}) {
    EXPECT(type_of(pinned + 1) == hipMemoryTypeHost);
    add(second, first, 100, compute);
    wait_stream(transfer, compute);
    CHECK(hipMemcpyAsync(pinned, second.data, 4 * Tensor::COUNT, hipMemcpyDeviceToHost, transfer));
    // A block that another stream has used is reused once its event is passed.
    hipEvent_t used;
    CHECK(hipEventCreateWithFlags(&used, hipEventDisableTiming));
    CHECK(hipEventRecord(used, transfer));
    hipError_t status;
    while ((status = hipEventQuery(used)) == hipErrorNotReady) (void)hipGetLastError(), usleep(100);
    EXPECT(status == hipSuccess && pinned[255] == 360);
    CHECK(hipEventDestroy(used));

    // vLLM's kernels use pinned tensors in place.
    Tensor view;
    CHECK(hipHostGetDevicePointer((void **)&view.data, pinned, 0));
    add(second, view, 1, compute);
    expect_arange(second, 106, compute);
  }
  CHECK(hipHostUnregister(registered));
  free(registered);
  CHECK(hipHostFree(allocated));
  CHECK(hipFree(segment));
  recover_from_full_memory();
}

// As torch.multiprocessing sends a tensor: its segment, its offset there, and an event that follows its producer.
inline void shared_tensors() {
  Ranks ranks;
  const uint32_t rank = ranks.rank(), other = 1 - rank;
  hipStream_t stream = new_stream();
  char *segment, *opened;
  CHECK(hipMalloc(&segment, 2 * MiB));
  Tensor own{(uint32_t *)(segment + 4608)};
  arange(own, 1000 * rank, stream);

  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t ready;
  hipEvent_t produced, theirs;
  CHECK(hipIpcGetMemHandle(&memory, segment));
  CHECK(hipEventCreateWithFlags(&produced, hipEventDisableTiming | hipEventInterprocess | hipEventBlockingSync));
  CHECK(hipEventRecord(produced, stream));
  CHECK(hipIpcGetEventHandle(&ready, produced));

  CHECK(hipIpcOpenEventHandle(&theirs, ranks.exchange(ready)));
  CHECK(hipStreamWaitEvent(stream, theirs, 0));
  CHECK(hipEventDestroy(theirs));
  CHECK(hipIpcOpenMemHandle((void **)&opened, ranks.exchange(memory), hipIpcMemLazyEnablePeerAccess));
  Tensor received{(uint32_t *)(opened + 4608)};
  add(received, received, 7, stream);
  expect_arange(received, 1000 * other + 7, stream);
  CHECK(hipIpcCloseMemHandle(opened));
  ranks.barrier();
  expect_arange(own, 1000 * rank + 7, stream);
  CHECK(hipEventDestroy(produced));
  CHECK(hipFree(segment));
}
