// In this mode HIP's headers turn each call below into its _spt variant, as -fgpu-default-stream=per-thread does.
#define HIP_API_PER_THREAD_DEFAULT_STREAM
#include <atomic>

#include "oracle.h"

__device__ int variable[4];
__global__ void add(int *sum, int term) { *sum += term; }

// A stream that is stuck while this lives. Work that went to the null stream would wait for it, and so hang.
struct Obstacle {
  hipStream_t stream;
  std::atomic<bool> is_lifted{false};

  Obstacle() {
    CODE(hipStreamCreate(&stream));
    CODE(hipLaunchHostFunc(stream, [](void *self) { while (!((Obstacle *)self)->is_lifted) usleep(1000); }, this));
  }
  ~Obstacle() {
    CODE(hipStreamQuery(stream));
    is_lifted = true;
    CODE(hipStreamSynchronize(stream));
  }
};

static int *memory;

static int read(int index) {
  int value = -1;
  (void)hipMemcpy(&value, memory + index, 4, hipMemcpyDeviceToHost);
  return value;
}

SECTION(kernels_events_and_callbacks) {
  CODE(hipMalloc(&memory, 4096));
  hipEvent_t event;
  CODE(hipEventCreate(&event));
  int term = 3, priority = -1, calls = 0;
  unsigned flags = 9;
  void *arguments[] = {&memory, &term};
  CODE(hipLaunchCooperativeKernel((void *)add, 1, 1, arguments, 0, nullptr));
  CODE(hipDeviceSynchronize());

  Obstacle obstacle;
  CODE(hipMemset(memory, 0, 4096));
  CODE(hipLaunchKernel((void *)add, 1, 1, arguments, 0, nullptr));
  CODE(hipLaunchKernel((void *)add, 1, 1, arguments, 0, hipStreamLegacy));
  CODE(hipEventRecord(event, nullptr));
  CODE(hipStreamWaitEvent(nullptr, event, 0));
  CODE(hipLaunchHostFunc(nullptr, [](void *calls) { ++*(int *)calls; }, &calls));
  CODE(hipStreamAddCallback(nullptr, [](hipStream_t, hipError_t, void *calls) { ++*(int *)calls; }, &calls, 0));
  CODE(hipStreamSynchronize(nullptr));
  CODE(hipStreamQuery(nullptr));
  CODE(hipStreamGetFlags(nullptr, &flags));
  CODE(hipStreamGetPriority(nullptr, &priority));
  VALUE(read(0) * 1000 + calls * 100 + flags * 10 + priority);
}

SECTION(copies_and_fills) {
  CODE(hipMalloc(&memory, 4096));
  int host[4] = {1, 2, 3, 4}, back[4] = {};
  CODE(hipMemcpyToSymbol(&variable, host, 16, 0, hipMemcpyHostToDevice));
  hipPitchedPtr volume = make_hipPitchedPtr(memory, 64, 64, 2);
  hipMemcpy3DParms copy{};
  copy.srcPtr = make_hipPitchedPtr(host, 8, 8, 2);
  copy.dstPtr = volume;
  copy.extent = make_hipExtent(8, 2, 1);
  copy.kind = hipMemcpyHostToDevice;

  Obstacle obstacle;
#define CHANGES(...) (CODE(__VA_ARGS__), VALUE(read(16)))
  CHANGES(hipMemsetAsync(memory, 1, 128, nullptr));
  CHANGES(hipMemset2D(memory, 64, 2, 8, 2));
  CHANGES(hipMemset2DAsync(memory, 64, 3, 8, 2, nullptr));
  CHANGES(hipMemset3D(volume, 4, copy.extent));
  CHANGES(hipMemcpy2D(memory, 64, host, 8, 8, 2, hipMemcpyHostToDevice));
  CHANGES(hipMemcpy2DAsync(memory, 64, host, 4, 4, 2, hipMemcpyHostToDevice, nullptr));
  CHANGES(hipMemcpy3D(&copy));
  CHANGES(hipMemset3DAsync(volume, 5, copy.extent, nullptr));
  CHANGES(hipMemcpy3DAsync(&copy, nullptr));
  CHANGES(hipMemcpyAsync(memory + 16, host, 4, hipMemcpyHostToDevice, nullptr));
  CODE(hipMemcpyToSymbol(&variable, host + 3, 4, 0, hipMemcpyHostToDevice));
  CODE(hipMemcpyToSymbolAsync(&variable, host, 4, 4, hipMemcpyHostToDevice, nullptr));
  CHANGES(hipMemcpyFromSymbolAsync(memory + 16, &variable, 4, 0, hipMemcpyDeviceToDevice, nullptr));
  CODE(hipMemcpyFromSymbol(back, &variable, 16, 0, hipMemcpyDeviceToHost));
  for (int value : back) VALUE(value);
  CODE(hipMemcpy(nullptr, host, 4, hipMemcpyHostToDevice));
  CODE(hipGetLastError());
}
