// rocPRIM's device-wide algorithms on a million elements, beside the C++ library's.
#include "../clients/check.h"

#include <algorithm>
#include <numeric>
#include <rocprim/rocprim.hpp>

constexpr size_t COUNT = 1'000'000;
constexpr unsigned BINS = 256;

// Each algorithm is called once to learn how much room it needs, and once to run.
template <class Algorithm> void run(Algorithm algorithm) {
  size_t bytes = 0;
  CHECK(algorithm(nullptr, bytes));
  DeviceArray<char> room(bytes);
  CHECK(algorithm((char *)room, bytes));
  CHECK(hipDeviceSynchronize());
}
#define RUN(algorithm, ...) run([&](void *room, size_t &bytes) { return rocprim::algorithm(room, bytes, __VA_ARGS__); })

struct IsOdd {
  __host__ __device__ bool operator()(unsigned value) const { return value & 1; }
};

int main() {
  const auto values = random_below<unsigned>(COUNT, 1 << 30);
  DeviceArray<unsigned> input(values), output(COUNT), single(1), histogram(BINS);
  unsigned *in = input, *out = output, *one = single, *bins = histogram;
  std::vector<unsigned> wanted(COUNT);

  RUN(reduce, in, one, 0u, COUNT, rocprim::plus<unsigned>());
  EXPECT(single.read()[0] == std::accumulate(values.begin(), values.end(), 0u));

  RUN(inclusive_scan, in, out, COUNT, rocprim::plus<unsigned>());
  std::partial_sum(values.begin(), values.end(), wanted.begin());
  expect_equal("scan", output.read(), wanted);

  wanted = values;
  std::sort(wanted.begin(), wanted.end());
  RUN(radix_sort_keys, in, out, COUNT);
  expect_equal("radix sort", output.read(), wanted);

  std::reverse(wanted.begin(), wanted.end());
  RUN(merge_sort, in, out, COUNT, rocprim::greater<unsigned>());
  expect_equal("merge sort", output.read(), wanted);

  RUN(select, in, out, one, COUNT, IsOdd());
  wanted.erase(std::copy_if(values.begin(), values.end(), wanted.begin(), IsOdd()), wanted.end());
  auto selected = output.read();
  selected.resize(single.read()[0]);
  expect_equal("select", selected, wanted);

  RUN(histogram_even, in, COUNT, bins, BINS + 1, 0u, 1u << 30);
  wanted.assign(BINS, 0);
  for (unsigned value : values) wanted[value >> 22]++;
  expect_equal("histogram", histogram.read(), wanted);
  return pass("rocPRIM");
}
