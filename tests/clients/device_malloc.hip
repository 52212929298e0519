// Blocks from device malloc are apart, outlive their kernel, and can be freed and had again.
#include <algorithm>

#include "check.h"

// Sizes that are cut from slabs, that come from the host one by one, and that of a slab itself.
__host__ __device__ size_t size_of(unsigned i) {
  return i == 5 ? 2 << 20 : i % 16 == 3 ? 4000 + 1000 * i : 16 << i % 4 * 2;
}

__global__ void allocate(unsigned **blocks) {
  unsigned i = global_id();
  unsigned *block = blocks[i] = (unsigned *)malloc(size_of(i));
  if (block) block[0] = scramble(i), block[size_of(i) / 4 - 1] = ~i;
}

// Each work-item frees a block that another one allocated.
__global__ void check_and_free(unsigned **blocks, unsigned count, int *intact) {
  unsigned i = count - 1 - global_id();
  intact[i] = blocks[i][0] == scramble(i) && blocks[i][size_of(i) / 4 - 1] == ~i;
  free(blocks[i]);
}

__global__ void too_much(unsigned **block, size_t size) {
  *block = (unsigned *)malloc(size);
  free(nullptr);
}

int main() {
#if HIP_VERSION_MAJOR >= 6
  // Unoptimized, malloc needs more than the default stack, and waves overwrite each other's.
  CHECK(hipDeviceSetLimit(hipLimitStackSize, 16384));
#endif
  const unsigned count = 80;
  DeviceArray<unsigned *> blocks(count);
  for (int round = 0; round < 2; round++) {
    allocate<<<2, count / 2>>>(blocks);
    auto starts = blocks.read();
    auto ranges = tabulate<std::pair<uintptr_t, size_t>>(
        count, [&](size_t i) { return std::pair((uintptr_t)starts[i], size_of(i)); });
    std::sort(ranges.begin(), ranges.end());
    uintptr_t end = 1;
    for (auto [start, size] : ranges) {
      EXPECT(start >= end && start % 16 == 0);
      end = start + size;
    }
    DeviceArray<int> intact(count);
    check_and_free<<<2, count / 2>>>(blocks, count, intact);
    expect_equal("intact", intact.read(), std::vector<int>(count, 1));
  }
  too_much<<<1, 1>>>(blocks, 1ul << 42);
  EXPECT(blocks.read()[0] == nullptr);
  return pass("device malloc");
}
