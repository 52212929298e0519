// Real calls: recursion, function pointers that differ by lane, virtual functions and generic pointers.
#include "check.h"

#define CALLED __host__ __device__ __attribute__((noinline))

// Shallow, since a work-item's stack is 1 KiB unless the program asks for more.
CALLED unsigned tree(unsigned depth, unsigned seed) {
  return depth == 0 ? seed : tree(depth - 1, seed * 3) ^ tree(depth - 1, seed + 7) * 5;
}

CALLED unsigned twice(unsigned x) { return 2 * x; }
CALLED unsigned square(unsigned x) { return x * x; }
CALLED unsigned invert(unsigned x) { return ~x; }
CALLED void bump(unsigned *anywhere, unsigned by) { *anywhere += by; }

struct Shape {
  __host__ __device__ virtual unsigned area(unsigned side) const { return side * side; }
};
struct Triangle : Shape {
  __host__ __device__ unsigned area(unsigned side) const override { return side * side / 2; }
};
CALLED unsigned measure(const Shape &shape, unsigned side) { return shape.area(side); }

__host__ __device__ void compute(unsigned i, unsigned *shared, unsigned *out) {
  unsigned (*const table[])(unsigned) = {twice, square, invert};
  out[0] = tree(i % 5, i);
  out[1] = table[i % 3](i);
  Shape shape;
  Triangle triangle;
  out[2] = measure(i % 2 ? shape : triangle, i);
  unsigned own = 1;
  *shared = 2, out[3] = 3;
  bump(i % 3 == 0 ? &own : i % 3 == 1 ? shared : &out[3], i);
  out[3] += own * 1000 + *shared * 1000000;
}

__global__ void compute_all(unsigned *out) {
  __shared__ unsigned shared[96];
  compute(global_id(), &shared[threadIdx.x], out + 4 * global_id());
}

int main() {
  DeviceArray<unsigned> out(4 * 192);
  compute_all<<<2, 96>>>(out);
  std::vector<unsigned> wanted(4 * 192);
  for (unsigned i = 0, shared; i < 192; i++) compute(i, &shared, &wanted[4 * i]);
  expect_equal("results", out.read(), wanted);
  return pass("calls");
}
