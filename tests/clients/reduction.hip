// Tree reductions in LDS, in two passes, for three types and operators.
#include "check.h"

struct Sum {
  template <class T> __host__ __device__ T operator()(T a, T b) const { return a + b; }
};
struct Largest {
  template <class T> __host__ __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};

template <class T, class Op> __global__ void reduce(const T *in, unsigned n, T *out, Op op) {
  __shared__ T partial[256];
  T value = 0;
  for (unsigned i = global_id(); i < n; i += gridDim.x * blockDim.x) value = op(value, in[i]);
  partial[threadIdx.x] = value;
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] = op(partial[threadIdx.x], partial[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

template <class T, class Op> void check(const char *what, uint32_t limit, Op op) {
  const unsigned n = 10007, blocks = 7;
  auto values = random_below<T>(n, limit);
  DeviceArray<T> in(values), partial(blocks), out(1);
  reduce<T><<<blocks, 256>>>(in, n, partial, op);
  reduce<T><<<1, 256>>>(partial, blocks, out, op);
  T wanted = 0;
  for (T value : values) wanted = op(wanted, value);
  expect_equal(what, out.read(), {wanted});
}

int main() {
  check<uint64_t>("64-bit sum", ~0u, Sum());
  check<double>("double sum", 1 << 20, Sum());
  check<float>("float maximum", 1 << 24, Largest());
  return pass("sums and a maximum");
}
