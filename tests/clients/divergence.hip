// Lanes that part ways: loops of unequal length, switches, breaks and early returns.
#include "check.h"

__host__ __device__ unsigned wander(unsigned start) {
  if (start % 11 == 0) return 0;
  unsigned trail = 0;
  for (unsigned n = start, steps = 0; n != 1; steps++) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    switch (n % 7) {
      case 0: continue;
      case 1: trail += n; break;
      case 2: trail ^= steps; [[fallthrough]];
      case 3: trail *= 3; break;
      case 5:
        for (unsigned bits = n; bits && bits % 8 != 5; bits >>= 1) trail++;
        break;
      default:
        if (steps > 40) return trail;
    }
  }
  return ~trail;
}

__global__ void wander_all(unsigned *out, unsigned n) {
  if (global_id() < n) out[global_id()] = wander(global_id());
}

int main() {
  const unsigned n = 700;
  DeviceArray<unsigned> out(n);
  wander_all<<<blocks_for(n, 192), 192>>>(out, n);
  expect_equal("trail", out.read(), tabulate<unsigned>(n, wander));
  return pass("divergent control flow");
}
