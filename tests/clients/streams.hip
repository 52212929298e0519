// More streams than hardware queues, each with its own pipeline, then chained by events.
#include "check.h"

constexpr int STREAMS = 9, N = 256;

__global__ void advance(uint32_t *values) { values[global_id()] = scramble(values[global_id()]); }
__global__ void fold(uint32_t *total, const uint32_t *part) { total[global_id()] = total[global_id()] * 3 + part[global_id()]; }

int main() {
  uint32_t *host;
  CHECK(hipHostMalloc((void **)&host, STREAMS * N * sizeof *host));
  auto wanted = random_below<uint32_t>(STREAMS * N, ~0u);
  memcpy(host, wanted.data(), STREAMS * N * sizeof *host);
  DeviceArray<uint32_t> parts(STREAMS * N), total{std::vector<uint32_t>(N)};

  hipStream_t streams[STREAMS];
  hipEvent_t folded[STREAMS];
  for (int s = 0; s < STREAMS; s++) {
    CHECK(hipStreamCreateWithFlags(&streams[s], s % 2 ? hipStreamNonBlocking : hipStreamDefault));
    CHECK(hipEventCreateWithFlags(&folded[s], hipEventDisableTiming));
    CHECK(hipMemcpyAsync(parts + s * N, host + s * N, N * sizeof *host, hipMemcpyHostToDevice, streams[s]));
  }
  for (int round = 0; round < 4; round++) {
    for (int s = 0; s < STREAMS; s++) advance<<<2, N / 2, 0, streams[s]>>>(parts + s * N);
    for (uint32_t &value : wanted) value = scramble(value);
  }
  for (int s = 0; s < STREAMS; s++) {
    if (s > 0) CHECK(hipStreamWaitEvent(streams[s], folded[s - 1], 0));
    fold<<<1, N, 0, streams[s]>>>(total, parts + s * N);
    CHECK(hipEventRecord(folded[s], streams[s]));
    CHECK(hipMemcpyAsync(host + s * N, parts + s * N, N * sizeof *host, hipMemcpyDeviceToHost, streams[s]));
  }
  for (int s = 0; s < STREAMS; s++) {
    CHECK(hipStreamSynchronize(streams[s]));
    CHECK(hipStreamQuery(streams[s]));
    CHECK(hipStreamDestroy(streams[s]));
  }
  for (hipEvent_t event : folded) CHECK(hipEventDestroy(event));

  expect_equal("parts", std::vector<uint32_t>(host, host + STREAMS * N), wanted);
  std::vector<uint32_t> sums(N);
  for (int i = 0; i < STREAMS * N; i++) sums[i % N] = sums[i % N] * 3 + wanted[i];
  expect_equal("total", total.read(), sums);
  CHECK(hipHostFree(host));
  return pass("nine streams");
}
