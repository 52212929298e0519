// What the client programs share. A client ends at its first wrong result, with status 1.
#pragma once
#include <hip/hip_runtime.h>
#include <link.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// _Exit, because a runtime's exit handlers may wait for the very work that went wrong.
#define FAIL(...) (fprintf(stderr, "FAILED: " __VA_ARGS__), fputc('\n', stderr), _Exit(1))

#define EXPECT(condition) ((condition) ? (void)0 : FAIL("%s:%d: %s", __FILE__, __LINE__, #condition))

#define EXPECT_STATUS(call, wanted)                                                          \
  do {                                                                                       \
    hipError_t status_ = (call);                                                             \
    if (status_ != (wanted))                                                                 \
      FAIL("%s:%d: %s gave %d (%s), not %s", __FILE__, __LINE__, #call, (int)status_,        \
           hipGetErrorName(status_), #wanted);                                               \
  } while (0)

#define CHECK(call) EXPECT_STATUS(call, hipSuccess)

inline int print_if_hip(dl_phdr_info *library, size_t, void *) {
  if (strstr(library->dlpi_name, "libamdhip64")) printf(", on %s", library->dlpi_name);
  return 0;
}

// The last statement of every main(). The test harness reads from this line which runtime did the work.
inline int pass(const char *what) {
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
  printf("ok: %s", what);
  dl_iterate_phdr(print_if_hip, nullptr);
  printf("\n");
  return 0;
}

__device__ inline unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

inline unsigned blocks_for(size_t items, unsigned block) { return (items + block - 1) / block; }

// Gives the same well-spread bits on the CPU and the GPU.
__host__ __device__ inline uint32_t scramble(uint32_t x) {
  x = (x ^ x >> 15) * 0x9e3779b1u + 1;
  return x ^ x >> 13;
}

template <class T, class F> std::vector<T> tabulate(size_t count, F element) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; i++) values[i] = element(i);
  return values;
}

// Whole numbers below `limit`. Small ones add and multiply exactly as floats, in any order.
template <class T> std::vector<T> random_below(size_t count, uint32_t limit, uint32_t seed = 1) {
  return tabulate<T>(count, [=](size_t i) { return T(scramble(scramble(i) + seed) % limit); });
}

template <class T> class DeviceArray {
 public:
  explicit DeviceArray(size_t count) : count_(count) { CHECK(hipMalloc((void **)&data_, bytes())); }
  explicit DeviceArray(const std::vector<T> &values) : DeviceArray(values.size()) {
    CHECK(hipMemcpy(data_, values.data(), bytes(), hipMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { CHECK(hipFree(data_)); }

  operator T *() const { return data_; }
  size_t bytes() const { return count_ * sizeof(T); }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    CHECK(hipGetLastError());
    CHECK(hipMemcpy(values.data(), data_, bytes(), hipMemcpyDeviceToHost));
    return values;
  }

 private:
  T *data_;
  size_t count_;
};

template <class T>
void expect_equal(const char *what, const std::vector<T> &got, const std::vector<T> &wanted) {
  EXPECT(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); i++)
    if (got[i] != wanted[i])
      FAIL("%s[%zu] is %.21Lg, not %.21Lg", what, i, (long double)got[i], (long double)wanted[i]);
}

// The tolerance is relative for values above 1, and absolute below.
template <class T>
void expect_close(const char *what, const std::vector<T> &got, const std::vector<T> &wanted, double tolerance) {
  EXPECT(got.size() == wanted.size());
  for (size_t i = 0; i < got.size(); i++)
    if (!(std::fabs((double)got[i] - wanted[i]) <= tolerance * std::fmax(1.0, std::fabs((double)wanted[i]))))
      FAIL("%s[%zu] is %.17g, not %.17g", what, i, (double)got[i], (double)wanted[i]);
}
