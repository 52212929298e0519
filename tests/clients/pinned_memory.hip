// Kernels that work in place on host memory, allocated pinned or registered later.
#include "check.h"

constexpr unsigned N = 3000;

__global__ void advance(uint32_t *values) {
  if (global_id() < N) values[global_id()] = scramble(values[global_id()]);
}

void check(const char *what, uint32_t *host) {
  uint32_t *device;
  CHECK(hipHostGetDevicePointer((void **)&device, host, 0));
  for (uint32_t round = 0; round < 2; round++) {
    for (unsigned i = 0; i < N; i++) host[i] = i + round;
    advance<<<blocks_for(N, 256), 256>>>(device);
    CHECK(hipDeviceSynchronize());
    expect_equal(what, std::vector<uint32_t>(host, host + N), tabulate<uint32_t>(N, [&](int i) { return scramble(i + round); }));
  }
  DeviceArray<uint32_t> copy(N - 1);
  CHECK(hipMemcpyAsync(copy, host + 1, copy.bytes(), hipMemcpyDefault, nullptr));
  expect_equal(what, copy.read(), std::vector<uint32_t>(host + 1, host + N));
}

int main() {
  const unsigned kinds[] = {hipHostMallocDefault, hipHostMallocMapped, hipHostMallocNonCoherent};
  for (unsigned flags : kinds) {
    uint32_t *host;
    CHECK(hipHostMalloc((void **)&host, N * sizeof *host, flags));
    check("allocated", host);
    CHECK(hipHostFree(host));
  }
  std::vector<uint32_t> pageable(N + 3);
  CHECK(hipHostRegister(&pageable[3], N * sizeof(uint32_t), hipHostRegisterMapped));
  check("registered", &pageable[3]);
  CHECK(hipHostUnregister(&pageable[3]));
  return pass("pinned memory");
}
