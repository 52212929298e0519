// Events: pending while their work is, and timed by a clock that agrees with the host's.
#include "check.h"

#include <chrono>
#include <thread>

__global__ void wait_for_host(int *gate, int *out) {
  __hip_atomic_store(&gate[1], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
  while (!__hip_atomic_load(&gate[0], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(8);
  *out = 7;
}

int main() {
  using namespace std::chrono;
  int *gate;
  CHECK(hipHostMalloc((void **)&gate, 2 * sizeof(int), hipHostMallocCoherent));
  gate[0] = gate[1] = 0;
  DeviceArray<int> out(1);
  hipStream_t stream;
  hipEvent_t start, stop, untimed;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreateWithFlags(&stop, hipEventBlockingSync));
  CHECK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  CHECK(hipEventQuery(stop));

  auto began = steady_clock::now();
  CHECK(hipEventRecord(start, stream));
  wait_for_host<<<1, 1, 0, stream>>>(gate, out);
  CHECK(hipEventRecord(stop, stream));
  CHECK(hipEventRecord(untimed, stream));
  float ms = -1;
  EXPECT_STATUS(hipEventQuery(stop), hipErrorNotReady);
  EXPECT_STATUS(hipStreamQuery(stream), hipErrorNotReady);
  EXPECT_STATUS(hipEventElapsedTime(&ms, start, stop), hipErrorNotReady);

  // The kernel is held for at least 50 ms, all of it inside the host's own interval.
  while (!__atomic_load_n(&gate[1], __ATOMIC_ACQUIRE)) std::this_thread::sleep_for(milliseconds(1));
  std::this_thread::sleep_for(milliseconds(50));
  __atomic_store_n(&gate[0], 1, __ATOMIC_RELEASE);
  CHECK(hipEventSynchronize(stop));
  CHECK(hipEventElapsedTime(&ms, start, stop));
  float host_ms = duration<float, std::milli>(steady_clock::now() - began).count();
  if (ms < 45 || ms > host_ms * 1.1f) FAIL("the events are %g ms apart, in %g ms of the host's", ms, host_ms);

  CHECK(hipEventSynchronize(untimed));
  EXPECT_STATUS(hipEventElapsedTime(&ms, start, untimed), hipErrorInvalidHandle);
  (void)hipGetLastError();
  expect_equal("out", out.read(), {7});
  for (hipEvent_t event : {start, stop, untimed}) CHECK(hipEventDestroy(event));
  CHECK(hipStreamDestroy(stream));
  CHECK(hipHostFree(gate));
  return pass("events and timing");
}
