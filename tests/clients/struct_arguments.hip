// Arguments of every size and alignment, and structs of 8 bytes, 4 KiB and 16 KiB by value.
#include "check.h"

template <int WORDS> struct Words {
  uint32_t word[WORDS];
};
struct alignas(32) Padded {
  char tag;
  double weight;
  short tail[3];
};

template <int WORDS> __global__ void unpack(char before, Words<WORDS> words, short after, uint32_t *out) {
  for (int i = threadIdx.x; i < WORDS; i += blockDim.x) out[i] = words.word[i] + before + after;
}

__global__ void mixed(char a, double b, bool c, short d, Padded e, uint8_t f, float4 g, long long h, double *out) {
  double all[] = {(double)a, b, (double)c, (double)d, (double)e.tag, e.weight, (double)e.tail[2], (double)f, g.x, g.w, (double)h};
  out[threadIdx.x] = all[threadIdx.x];
}

__global__ void no_arguments() {}

template <int WORDS> void check(const char *what) {
  // Two launches from one variable: each must take its own copy.
  DeviceArray<uint32_t> first(WORDS), second(WORDS);
  Words<WORDS> words;
  for (int i = 0; i < WORDS; i++) words.word[i] = scramble(i);
  unpack<<<1, 32>>>(3, words, 400, first);
  for (uint32_t &word : words.word) word = ~word;
  unpack<<<1, 32>>>(5, words, -600, second);
  memset(&words, 0, sizeof words);
  expect_equal(what, first.read(), tabulate<uint32_t>(WORDS, [](int i) { return scramble(i) + 403; }));
  expect_equal(what, second.read(), tabulate<uint32_t>(WORDS, [](int i) { return ~scramble(i) - 595; }));
}

int main() {
  check<2>("8 bytes");
  check<1024>("4 KiB");
  check<4096>("16 KiB");
  no_arguments<<<1, 1>>>();
  DeviceArray<double> out(11);
  mixed<<<1, 11>>>(-7, 0.125, true, -300, Padded{9, 2.5, {1, 2, 3}}, 200, make_float4(4, 5, 6, 7), -(1ll << 40), out);
  expect_equal("mixed", out.read(), {-7, 0.125, 1, -300, 9, 2.5, 3, 200, 4, 7, -1099511627776.0});
  return pass("arguments by value");
}
