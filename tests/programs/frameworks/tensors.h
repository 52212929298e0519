// What stands in for a framework's tensors and streams.
#pragma once
#include "../../clients/check.h"

constexpr size_t MiB = 1 << 20;

// Elements are `stride` words apart, so that a few of them span many pages.
struct Tensor {
  uint32_t *data;
  size_t stride = 1;
  static constexpr unsigned COUNT = 256;

  static Tensor spanning(void *start, size_t bytes) { return {(uint32_t *)start, bytes / 4 / COUNT}; }
  __host__ __device__ uint32_t &operator[](size_t index) const { return data[index * stride]; }
};

__global__ void arange_kernel(Tensor out, uint32_t first) { out[global_id()] = first + global_id(); }
__global__ void add_kernel(Tensor out, Tensor in, uint32_t amount) { out[global_id()] = in[global_id()] + amount; }

inline void arange(Tensor out, uint32_t first, hipStream_t stream) {
  arange_kernel<<<2, Tensor::COUNT / 2, 0, stream>>>(out, first);
  CHECK(hipGetLastError());
}

inline void add(Tensor out, Tensor in, uint32_t amount, hipStream_t stream) {
  add_kernel<<<2, Tensor::COUNT / 2, 0, stream>>>(out, in, amount);
  CHECK(hipGetLastError());
}

// As `tensor.cpu()`, which is one copy of the whole range.
inline void expect_arange(Tensor tensor, uint32_t first, hipStream_t stream) {
  std::vector<uint32_t> words((Tensor::COUNT - 1) * tensor.stride + 1);
  CHECK(hipMemcpyWithStream(words.data(), tensor.data, words.size() * 4, hipMemcpyDeviceToHost, stream));
  auto got = tabulate<uint32_t>(Tensor::COUNT, [&](size_t i) { return words[i * tensor.stride]; });
  expect_equal("tensor", got, tabulate<uint32_t>(Tensor::COUNT, [=](size_t i) { return first + i; }));
}

inline hipDeviceProp_t properties_of(int device) {
  hipDeviceProp_t properties;
  CHECK(hipGetDeviceProperties(&properties, device));
  return properties;
}

// As `tensor[index].item()`, which reads device memory in place if the BAR is large.
inline uint32_t item(Tensor tensor, size_t index, hipStream_t stream) {
  uint32_t value;
  if (!properties_of(0).isLargeBar) {
    CHECK(hipMemcpyWithStream(&value, &tensor[index], 4, hipMemcpyDeviceToHost, stream));
    return value;
  }
  CHECK(hipStreamSynchronize(stream));
  return *(volatile uint32_t *)&tensor[index];
}

inline hipStream_t new_stream(int priority = 0) {
  hipStream_t stream;
  CHECK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, priority));
  return stream;
}

// As `waiter.wait_stream(other)`, whose event lives only for the call.
inline void wait_stream(hipStream_t waiter, hipStream_t other) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  CHECK(hipEventRecord(event, other));
  CHECK(hipStreamWaitEvent(waiter, event, 0));
  CHECK(hipEventDestroy(event));
}

inline size_t free_memory() {
  size_t free, total;
  CHECK(hipMemGetInfo(&free, &total));
  return free;
}

// Lets this thread allocate and query events during a capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { CHECK(hipThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCapture() { CHECK(hipThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  hipStreamCaptureMode mode_ = hipStreamCaptureModeRelaxed;
};

// As the end of `with torch.cuda.graph(...)`, which keeps only the executable.
inline hipGraphExec_t end_capture(hipStream_t stream, size_t nodes) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  size_t count = 0;
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphGetNodes(graph, nullptr, &count));
  EXPECT(count == nodes);
  CHECK(hipGraphInstantiateWithFlags(&executable, graph, hipGraphInstantiateFlagAutoFreeOnLaunch));
  CHECK(hipGraphDestroy(graph));
  return executable;
}

inline hipMemAllocationProp memory_on(int device, hipMemAllocationHandleType handle_type) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = handle_type;
  properties.location = {hipMemLocationTypeDevice, device};
  return properties;
}
