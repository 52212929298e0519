// The null stream orders itself against blocking streams, and not against non-blocking ones.
#include "check.h"

// Slow enough that a kernel which failed to wait would overtake it.
__host__ __device__ uint32_t step(uint32_t state, uint32_t rounds) {
  for (uint32_t i = 0; i < rounds; i++) state = scramble(state + rounds);
  return state;
}

__global__ void advance(uint32_t *state, uint32_t rounds) { *state = step(*state, rounds); }

__global__ void wait_for_host(int *gate) {
  while (!__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(8);
}

int main() {
  hipStream_t first, second, apart;
  CHECK(hipStreamCreate(&first));
  CHECK(hipStreamCreate(&second));
  CHECK(hipStreamCreateWithFlags(&apart, hipStreamNonBlocking));
  DeviceArray<uint32_t> state{std::vector<uint32_t>{1}};
  uint32_t wanted = 1;
  auto launch = [&](hipStream_t stream, uint32_t rounds) {
    advance<<<1, 1, 0, stream>>>(state, rounds);
    wanted = step(wanted, rounds);
  };
  for (int i = 0; i < 5; i++) {
    launch(first, 300);
    launch(nullptr, 100);
    launch(second, 1);
    launch(nullptr, 2);
  }
  launch(first, 300);
  expect_equal("state", state.read(), {wanted});

  // This would never end if the null stream waited for `apart`.
  int *gate;
  CHECK(hipHostMalloc((void **)&gate, sizeof *gate, hipHostMallocCoherent));
  *gate = 0;
  wait_for_host<<<1, 1, 0, apart>>>(gate);
  launch(nullptr, 3);
  CHECK(hipStreamSynchronize(nullptr));
  __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(apart));
  expect_equal("state at last", state.read(), {wanted});

  for (hipStream_t stream : {first, second, apart}) CHECK(hipStreamDestroy(stream));
  CHECK(hipHostFree(gate));
  return pass("null stream ordering");
}
