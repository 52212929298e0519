// torch.cuda.graph, whose captures allocate from a pool that graphs may share.
#pragma once
#include <thread>

#include "expandable_segments.h"

// The allocator asks this of every stream, to find a capture's pool. It is 0 outside a capture.
inline unsigned long long capture_id(hipStream_t stream) {
  hipStreamCaptureStatus status;
  unsigned long long id = 0;
  CHECK(hipStreamGetCaptureInfo(stream, &status, &id));
  return status == hipStreamCaptureStatusActive ? id : 0;
}

inline void private_pools(bool is_expandable) {
  hipStream_t stream = new_stream(), side = new_stream(), collectives = new_stream(-1);
  Segment segment(0, 2 * MiB);
  std::vector<void *> blocks;
  auto grow_pool = [&] {
    if (is_expandable) {
      EXPECT(segment.grow(blocks.size(), 1));
      blocks.push_back(segment.at(blocks.size()));
    } else {
      RelaxedCapture relaxed;
      CHECK(hipMalloc(&blocks.emplace_back(), 2 * MiB));
    }
    return Tensor{(uint32_t *)blocks.back()};
  };
  uint32_t *input;
  hipEvent_t earlier;
  CHECK(hipHostAlloc((void **)&input, 4 * Tensor::COUNT, hipHostAllocDefault));
  CHECK(hipEventCreateWithFlags(&earlier, hipEventDisableTiming));
  CHECK(hipEventRecord(earlier, collectives));
  CHECK(hipDeviceSynchronize());

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  const auto first_id = capture_id(stream);
  EXPECT(first_id && !capture_id(side) && !capture_id(nullptr));
  Tensor temporary = grow_pool(), hidden = grow_pool();
  CHECK(hipMemcpyAsync(temporary.data, input, 4 * Tensor::COUNT, hipMemcpyHostToDevice, stream));
  // Autograd's thread joins with a stream of its own, and allocates. The watchdog of collectives polls meanwhile.
  Tensor gradient;
  std::thread([&] {
    wait_stream(side, stream);
    EXPECT(capture_id(side) == first_id);
    gradient = grow_pool();
    add(gradient, temporary, 2, side);
  }).join();
  std::thread([&] {
    hipStreamCaptureMode mode = hipStreamCaptureModeThreadLocal;
    CHECK(hipThreadExchangeStreamCaptureMode(&mode));
    CHECK(hipEventQuery(earlier));
  }).join();
  CHECK(hipMemsetAsync(hidden.data, 0, 4 * Tensor::COUNT, stream));
  wait_stream(stream, side);
  add(hidden, gradient, 30, stream);
  hipGraphExec_t first = end_capture(stream, 4);
  EXPECT(!capture_id(stream) && !capture_id(side));

  // The second graph shares the pool, so it reuses the first one's temporaries.
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  EXPECT(capture_id(stream) && capture_id(stream) != first_id);
  Tensor output = gradient;
  add(temporary, hidden, 400, stream);
  CHECK(hipMemcpyAsync(output.data, temporary.data, 4 * Tensor::COUNT, hipMemcpyDeviceToDevice, stream));
  hipGraphExec_t second = end_capture(stream, 2);

  uint32_t base = 0;
  for (hipStream_t replays : {hipStream_t(), stream, side, hipStream_t()}) {
    base += 1000;
    for (uint32_t i = 0; i < Tensor::COUNT; i++) input[i] = base + i;
    CHECK(hipGraphLaunch(first, replays));
    CHECK(hipGraphLaunch(second, replays));
    EXPECT(item(output, 1, replays) == base + 433);
  }
  // A graph may be dropped while its last replay is still to run.
  arange(hidden, 5, nullptr);
  CHECK(hipGraphLaunch(second, nullptr));
  CHECK(hipGraphExecDestroy(second));
  CHECK(hipGraphExecDestroy(first));
  CHECK(hipDeviceSynchronize());
  expect_arange(output, 405, nullptr);
  if (!is_expandable)
    for (void *block : blocks) CHECK(hipFree(block));
}

// A model that calls `item()` cannot be captured. The program catches that, and goes on with the same stream.
inline void failed_capture() {
  hipStream_t stream = new_stream();
  DeviceArray<uint32_t> memory(Tensor::COUNT);
  Tensor tensor{memory};
  hipGraph_t graph;
  arange(tensor, 0, stream);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add(tensor, tensor, 500, stream);
  EXPECT_STATUS(hipStreamSynchronize(stream), hipErrorStreamCaptureUnsupported);
  EXPECT_STATUS(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
  EXPECT(hipGetLastError() != hipSuccess && !capture_id(stream));

  add(tensor, tensor, 1, stream);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add(tensor, tensor, 20, stream);
  hipGraphExec_t executable = end_capture(stream, 1);
  CHECK(hipGraphLaunch(executable, stream));
  expect_arange(tensor, 21, stream);
  CHECK(hipGraphExecDestroy(executable));
}

// `backend:cudaMallocAsync`, where a graph's output is its own allocation, which it never frees.
inline void stream_ordered_backend() {
  hipStream_t stream = new_stream(), frees = new_stream();
  hipMemPool_t pool;
  uint64_t bytes = UINT64_MAX;
  int yes = 1;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  CHECK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &bytes));
  for (auto reuse : {hipMemPoolReuseFollowEventDependencies, hipMemPoolReuseAllowOpportunistic, hipMemPoolReuseAllowInternalDependencies})
    CHECK(hipMemPoolSetAttribute(pool, reuse, &yes));
  auto statistic = [&](hipMemPoolAttr which) {
    CHECK(hipMemPoolGetAttribute(pool, which, &bytes));
    return bytes;
  };

  Tensor input, temporary, output;
  CHECK(hipMallocAsync((void **)&input.data, MiB, stream));
  EXPECT(statistic(hipMemPoolAttrUsedMemCurrent) == MiB);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync((void **)&temporary.data, MiB, stream));
  CHECK(hipMallocAsync((void **)&output.data, MiB, stream));
  add(temporary, input, 1, stream);
  add(output, temporary, 1, stream);
  // A block that several streams have used is freed in yet another, which the capture joins at its end.
  wait_stream(frees, stream);
  CHECK(hipFreeAsync(temporary.data, frees));
  wait_stream(stream, frees);
  hipGraphExec_t executable = end_capture(stream, 5);
  for (uint32_t first : {10, 20, 30}) {
    arange(input, first, stream);
    CHECK(hipGraphLaunch(executable, stream));
    expect_arange(output, first + 2, stream);
    EXPECT(item(input, 1, stream) == first + 1);
  }
  CHECK(hipFreeAsync(output.data, stream));
  CHECK(hipFreeAsync(input.data, stream));
  CHECK(hipGraphExecDestroy(executable));

  // `empty_cache()` and `reset_peak_memory_stats()`.
  CHECK(hipDeviceSynchronize());
  CHECK(hipMemPoolTrimTo(pool, 0));
  EXPECT(statistic(hipMemPoolAttrReservedMemCurrent) == 0 && statistic(hipMemPoolAttrUsedMemHigh) >= MiB);
  bytes = 0;
  CHECK(hipMemPoolSetAttribute(pool, hipMemPoolAttrUsedMemHigh, &bytes));
  EXPECT(statistic(hipMemPoolAttrUsedMemHigh) == 0);
}
