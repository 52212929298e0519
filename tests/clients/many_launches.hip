// More launches than a ring's 16,384 packets, without a wait. Any lost, repeated or reordered one shows.
#include "check.h"

__global__ void absorb(uint32_t *state, uint32_t value) { *state = *state * 33 + value; }

int main() {
  DeviceArray<uint32_t> state{std::vector<uint32_t>{1}};
  uint32_t wanted = 1;
  for (uint32_t i = 0; i < 20000; i++) {
    absorb<<<1, 1>>>(state, scramble(i));
    wanted = wanted * 33 + scramble(i);
  }
  expect_equal("state", state.read(), {wanted});
  return pass("20,000 launches in order");
}
