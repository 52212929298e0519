// vLLM's own all-reduce: kernels of two processes read each other's tensors, between barriers in uncached memory.
#pragma once
#include "ranks.h"
#include "tensors.h"

// The last barrier that each block of the other rank has reached, and the count of each of this rank's.
struct Arrivals {
  uint32_t theirs[2], own[2];
};

__device__ inline void meet(Arrivals *here, Arrivals *there) {
  __syncthreads();
  if (threadIdx.x == 0) {
    uint32_t barrier = ++here->own[blockIdx.x];
    __hip_atomic_store(&there->theirs[blockIdx.x], barrier, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
    while (__hip_atomic_load(&here->theirs[blockIdx.x], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) < barrier) {
    }
  }
  __syncthreads();
}

// The inputs' addresses are in memory, since a capture does not know the other rank's yet.
__global__ void sum_over_ranks(Tensor out, uint32_t *const *inputs, Arrivals *here, Arrivals *there) {
  meet(here, there);
  out[global_id()] = inputs[0][global_id()] + inputs[1][global_id()] - global_id();
  meet(here, there);
}

// With `hides_others`, each rank sees only its own GPU, as a worker of Ray does.
inline void all_reduce(bool hides_others) {
  Ranks ranks;
  const uint32_t rank = ranks.rank();
  if (hides_others) setenv("HIP_VISIBLE_DEVICES", rank ? "1" : "0", 1);
  CHECK(hipSetDevice(hides_others ? 0 : rank));
  hipStream_t stream = new_stream();
  std::vector<void *> opened;
  auto open = [&](hipIpcMemHandle_t own) {
    CHECK(hipIpcOpenMemHandle(&opened.emplace_back(), ranks.exchange(own), hipIpcMemLazyEnablePeerAccess));
    return (char *)opened.back();
  };

  Arrivals *here;
  hipIpcMemHandle_t handle;
  {
    RelaxedCapture relaxed;
    CHECK(hipExtMallocWithFlags((void **)&here, sizeof *here + MiB, hipDeviceMallocUncached));
    CHECK(hipMemsetAsync(here, 0, sizeof *here + MiB, stream));
    CHECK(hipStreamSynchronize(stream));
  }
  CHECK(hipIpcGetMemHandle(&handle, here));
  Arrivals *there = (Arrivals *)open(handle);
  DeviceArray<uint32_t *> table(4);
  DeviceArray<uint32_t> segment(2 * MiB / 4);
  Tensor input{segment + 128 * (rank + 1)}, output{segment + 1024};

  // Outside a graph, the input is first copied to a buffer that both ranks know.
  uint32_t *inputs[] = {(uint32_t *)(here + 1), (uint32_t *)(there + 1)};
  CHECK(hipMemcpy(table, inputs, sizeof inputs, hipMemcpyHostToDevice));
  arange(input, 100 << rank, stream);
  CHECK(hipMemcpyAsync(inputs[0], input.data, 4 * Tensor::COUNT, hipMemcpyDeviceToDevice, stream));
  sum_over_ranks<<<2, Tensor::COUNT / 2, 0, stream>>>(output, table, here, there);
  expect_arange(output, 300, stream);

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add(input, input, 1 + rank, stream);
  sum_over_ranks<<<2, Tensor::COUNT / 2, 0, stream>>>(output, table + 2, here, there);
  hipGraphExec_t step = end_capture(stream, 2);

  // A graph's input is shared in place, as its segment and an offset. Equal handles are opened only once.
  char *base;
  hipIpcMemHandle_t again = {};
  handle = {};
  CHECK(hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, input.data));
  EXPECT(base == (char *)&segment[0]);
  CHECK(hipIpcGetMemHandle(&handle, base));
  CHECK(hipIpcGetMemHandle(&again, base));
  EXPECT(!memcmp(&handle, &again, sizeof handle));
  const ptrdiff_t offset = ranks.exchange((char *)input.data - base);
  inputs[0] = input.data, inputs[1] = (uint32_t *)(open(handle) + offset);
  CHECK(hipMemcpy(table + 2, inputs, sizeof inputs, hipMemcpyHostToDevice));
  for (int replay = 0; replay < 3; replay++) CHECK(hipGraphLaunch(step, stream));
  expect_arange(output, 309, stream);

  CHECK(hipGraphExecDestroy(step));
  for (void *memory : opened) CHECK(hipIpcCloseMemHandle(memory));
  ranks.barrier();
  CHECK(hipFree(here));
}
