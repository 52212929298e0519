// Kernels that need ever more scratch memory, launched behind others that still use the old.
#include "check.h"

template <unsigned WORDS> __host__ __device__ uint32_t digest(uint32_t seed) {
  // A few cells, spread over the whole array, keep the run short.
  volatile uint32_t cells[WORDS];
  const unsigned stride = WORDS / 16, first = seed % stride;
  for (unsigned i = first; i < WORDS; i += stride) cells[i] = seed = scramble(seed);
  for (unsigned i = first; i < WORDS; i += stride) seed = seed * 31 + cells[i];
  return seed;
}

template <unsigned WORDS> __global__ void advance(uint32_t *state) { state[global_id()] = digest<WORDS>(state[global_id()]); }

struct Chain {
  std::vector<uint32_t> wanted = random_below<uint32_t>(256, ~0u);
  DeviceArray<uint32_t> state{wanted};
  hipStream_t stream;

  template <unsigned WORDS> void launch() {
    advance<WORDS><<<2, 128, 0, stream>>>(state);
    for (uint32_t &value : wanted) value = digest<WORDS>(value);
  }
};

int main() {
  Chain chains[2];
  for (Chain &chain : chains) CHECK(hipStreamCreate(&chain.stream));
  for (Chain &chain : chains) {
    for (int i = 0; i < 8; i++) chain.launch<32>();
    chain.launch<256>();
    chain.launch<32>();
    chain.launch<2048>();
    chain.launch<256>();
  }
  for (Chain &chain : chains) {
    expect_equal("state", chain.state.read(), chain.wanted);
    CHECK(hipStreamDestroy(chain.stream));
  }
  return pass("scratch growth");
}
