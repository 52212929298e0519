// The smallest useful program: allocate, copy, launch, copy back.
#include "check.h"

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = global_id();
  if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 5003;
  auto x = random_below<float>(n, 1000, 1), y = random_below<float>(n, 1000, 2);
  DeviceArray<float> dx(x), dy(y);
  saxpy<<<blocks_for(n, 256), 256>>>(n, 2.5f, dx, dy);
  expect_equal("y", dy.read(), tabulate<float>(n, [&](size_t i) { return 2.5f * x[i] + y[i]; }));
  return pass("saxpy");
}
