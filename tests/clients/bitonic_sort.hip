// A bitonic sort, as a chain of dependent launches and in one 1024-item work-group.
#include "check.h"

#include <algorithm>

template <class T> __device__ void order_pair(T *keys, unsigned i, unsigned run, unsigned distance) {
  unsigned partner = i ^ distance;
  if (partner < i) return;
  T a = keys[i], b = keys[partner];
  if ((a > b) == ((i & run) == 0)) keys[i] = b, keys[partner] = a;
}

__global__ void one_step(int *keys, unsigned run, unsigned distance) {
  order_pair(keys, global_id(), run, distance);
}

__global__ void whole_sort(int *keys) {
  __shared__ int local[1024];
  local[threadIdx.x] = keys[threadIdx.x];
  __syncthreads();
  for (unsigned run = 2; run <= 1024; run *= 2)
    for (unsigned distance = run / 2; distance > 0; distance /= 2) {
      order_pair(local, threadIdx.x, run, distance);
      __syncthreads();
    }
  keys[threadIdx.x] = local[threadIdx.x];
}

int main() {
  auto keys = random_below<int>(1024, ~0u);
  DeviceArray<int> stepped(keys), whole(keys);
  for (unsigned run = 2; run <= 1024; run *= 2)
    for (unsigned distance = run / 2; distance > 0; distance /= 2) one_step<<<8, 128>>>(stepped, run, distance);
  whole_sort<<<1, 1024>>>(whole);
  std::sort(keys.begin(), keys.end());
  expect_equal("stepped", stepped.read(), keys);
  expect_equal("whole", whole.read(), keys);
  return pass("two bitonic sorts");
}
