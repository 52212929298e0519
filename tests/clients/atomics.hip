// Each kind of atomic, contended by many work-groups, and a last-one-out hand-over behind a fence.
#include "check.h"

constexpr unsigned BLOCKS = 6, BLOCK = 96, N = BLOCKS * BLOCK;

struct Totals {
  unsigned long long wide_sum = 0;
  double double_sum = 0;
  float float_sum = 0;
  int least = 0, most = 0, difference = 0;
  unsigned all = ~0u, any = 0, parity = 0, wrapped = 0, product = 1, last = 0, replaced = 0, tickets = 0;
  unsigned finished = 0, gathered = 0;
};

__global__ void contend(Totals *t, unsigned *by_ticket, volatile unsigned *by_block) {
  unsigned i = global_id(), value = scramble(i);
  atomicAdd(&t->wide_sum, (unsigned long long)value << 8);
  atomicAdd(&t->double_sum, (double)value);
  atomicAdd(&t->float_sum, (float)(value % 100));
  atomicMin(&t->least, (int)value);
  atomicMax(&t->most, (int)value);
  atomicSub(&t->difference, (int)i);
  atomicAnd(&t->all, value | 0x10101);
  atomicOr(&t->any, value & 0xf0f0);
  atomicXor(&t->parity, value);
  atomicInc(&t->wrapped, 99);
  atomicAdd(&t->replaced, atomicExch(&t->last, i));
  by_ticket[atomicAdd(&t->tickets, 1)] = 1;
  if (i % 16 == 0)
    for (unsigned seen = 1, was; (was = atomicCAS(&t->product, seen, seen * (value | 1))) != seen;) seen = was;

  if (threadIdx.x != 0) return;
  by_block[blockIdx.x] = blockIdx.x + 1;
  __threadfence();
  if (atomicAdd(&t->finished, 1) != BLOCKS - 1) return;
  __threadfence();
  for (unsigned b = 0; b < BLOCKS; b++) t->gathered += by_block[b];
}

int main() {
  DeviceArray<Totals> totals{std::vector<Totals>(1)};
  DeviceArray<unsigned> by_ticket{std::vector<unsigned>(N)}, by_block(BLOCKS);
  contend<<<BLOCKS, BLOCK>>>(totals, by_ticket, by_block);

  Totals got = totals.read()[0], cpu;
  for (unsigned i = 0; i < N; i++) {
    unsigned value = scramble(i);
    cpu.wide_sum += (unsigned long long)value << 8, cpu.double_sum += value, cpu.float_sum += value % 100;
    cpu.least = std::min(cpu.least, (int)value), cpu.most = std::max(cpu.most, (int)value);
    cpu.all &= value | 0x10101, cpu.any |= value & 0xf0f0, cpu.parity ^= value;
    if (i % 16 == 0) cpu.product *= value | 1;
  }
  EXPECT(got.wide_sum == cpu.wide_sum);
  EXPECT(got.double_sum == cpu.double_sum);
  EXPECT(got.float_sum == cpu.float_sum);
  EXPECT(got.least == cpu.least && got.most == cpu.most);
  EXPECT(got.difference == -int(N * (N - 1) / 2));
  EXPECT(got.all == cpu.all && got.any == cpu.any && got.parity == cpu.parity);
  EXPECT(got.wrapped == N % 100);
  EXPECT(got.product == cpu.product);
  EXPECT(got.replaced + got.last == N * (N - 1) / 2);
  EXPECT(got.gathered == BLOCKS * (BLOCKS + 1) / 2);
  expect_equal("tickets", by_ticket.read(), std::vector<unsigned>(N, 1));
  return pass("atomics");
}
