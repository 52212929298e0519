// Prints when rocRAND's first kernel has finished, in seconds since 1970, and its launches a second after that.
#include <rocrand/rocrand.h>

#include <algorithm>
#include <chrono>

#include "../clients/check.h"

static double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

int main() {
  constexpr int BATCH = 200, NUMBERS = 1024;
  DeviceArray<unsigned> numbers(NUMBERS);
  rocrand_generator generator;
  EXPECT(rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_PHILOX4_32_10) == ROCRAND_STATUS_SUCCESS);
  auto generate = [&](int launches) {
    double start = now();
    while (launches--) EXPECT(rocrand_generate(generator, numbers, NUMBERS) == ROCRAND_STATUS_SUCCESS);
    CHECK(hipDeviceSynchronize());
    return now() - start;
  };
  generate(1);
  double ready = now();
  auto times = tabulate<double>(51, [&](size_t) { return generate(BATCH); });
  std::sort(times.begin(), times.end());
  printf("%f %f\n", ready, BATCH / times[times.size() / 2]);
}
