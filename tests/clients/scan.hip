// A prefix sum over several work-groups, then used to compact an array.
#include "check.h"

constexpr unsigned BLOCK = 128;

__global__ void scan_blocks(unsigned *values, unsigned n, unsigned *totals) {
  __shared__ unsigned sums[2][BLOCK];
  unsigned t = threadIdx.x, i = global_id(), side = 0;
  sums[0][t] = i < n ? values[i] : 0;
  for (unsigned step = 1; step < BLOCK; step *= 2, side ^= 1) {
    __syncthreads();
    sums[side ^ 1][t] = sums[side][t] + (t >= step ? sums[side][t - step] : 0);
  }
  if (i < n) values[i] = sums[side][t];
  if (totals && t == BLOCK - 1) totals[blockIdx.x] = sums[side][t];
}

__global__ void add_totals(unsigned *values, unsigned n, const unsigned *totals) {
  if (blockIdx.x > 0 && global_id() < n) values[global_id()] += totals[blockIdx.x - 1];
}

__global__ void compact(const unsigned *keep, const unsigned *rank, unsigned n, unsigned *out) {
  unsigned i = global_id();
  if (i < n && keep[i]) out[rank[i] - 1] = i;
}

int main() {
  const unsigned n = 3001, blocks = blocks_for(n, BLOCK);
  auto flags = random_below<unsigned>(n, 2);
  std::vector<unsigned> ranks, kept;
  for (unsigned i = 0; i < n; i++) {
    if (flags[i]) kept.push_back(i);
    ranks.push_back(kept.size());
  }

  DeviceArray<unsigned> keep(flags), rank(flags), totals(blocks), out(kept.size());
  scan_blocks<<<blocks, BLOCK>>>(rank, n, totals);
  scan_blocks<<<1, BLOCK>>>(totals, blocks, nullptr);
  add_totals<<<blocks, BLOCK>>>(rank, n, totals);
  expect_equal("rank", rank.read(), ranks);
  compact<<<blocks, BLOCK>>>(keep, rank, n, out);
  expect_equal("kept", out.read(), kept);
  return pass("prefix sum and compaction");
}
