// Bad calls give an error, leave no trace, and the next good call works.
#include "check.h"

__global__ void count(unsigned *total) { atomicAdd(total, 1); }

// Releases of HIP differ in which code a bad launch gives, but all refuse it.
void expect_refused(dim3 grid, dim3 block, size_t lds, unsigned *total) {
  count<<<grid, block, lds>>>(total);
  hipError_t error = hipPeekAtLastError();
  EXPECT(error == hipErrorInvalidConfiguration || error == hipErrorInvalidValue || (lds && error == hipErrorOutOfMemory));
  EXPECT_STATUS(hipGetLastError(), error);
  CHECK(hipGetLastError());
  count<<<1, 1>>>(total);
}

int main() {
  DeviceArray<unsigned> total{std::vector<unsigned>{0}};
  expect_refused(0, 64, 0, total);
  expect_refused(1, 0, 0, total);
  expect_refused(1, 1025, 0, total);
  expect_refused(1, dim3(32, 32, 2), 0, total);
  expect_refused(1, 64, 65537, total);

  void *memory;
  hipModule_t module;
  int count = 0;
  CHECK(hipGetDeviceCount(&count));
  EXPECT_STATUS(hipSetDevice(count), hipErrorInvalidDevice);
  EXPECT_STATUS(hipMalloc(&memory, 1ull << 50), hipErrorOutOfMemory);
  EXPECT_STATUS(hipMalloc(nullptr, 4), hipErrorInvalidValue);
  EXPECT_STATUS(hipFree(&count), hipErrorInvalidValue);
  EXPECT_STATUS(hipMemcpy(total, nullptr, 4, hipMemcpyHostToDevice), hipErrorInvalidValue);
  EXPECT_STATUS(hipModuleLoad(&module, "/nonexistent/kernel.co"), hipErrorFileNotFound);
  EXPECT(!strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory"));
  (void)hipGetLastError();
  CHECK(hipFree(nullptr));

  expect_equal("good launches", total.read(), {5});
  return pass("bad input");
}
