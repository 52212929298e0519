// Debian's rocRAND and hipRAND. The arguments name the generators to check.
#define FQUALIFIERS __host__ __device__ inline
#include "../clients/check.h"

#include <hiprand/hiprand.h>
#include <rocrand/rocrand.h>
#include <rocrand/rocrand_mrg32k3a.h>
#include <rocrand/rocrand_philox4x32_10.h>
#include <rocrand/rocrand_xorwow.h>

#include <string>

using namespace rocrand_device;

constexpr size_t COUNT = 16384;
constexpr unsigned long long SEED = 12345;

#define RAND(call) EXPECT((call) == 0)

// The sample's mean and variance, to within five standard errors.
template <class T> void expect_moments(const char *what, const DeviceArray<T> &sample, double mean, double variance) {
  double sum = 0, squares = 0;
  for (double value : sample.read()) sum += value - mean, squares += (value - mean) * (value - mean);
  if (!(std::fabs(sum / COUNT) < 5 * std::sqrt(variance / COUNT)) ||
      !(std::fabs(squares / COUNT / variance - 1) < 5 * std::sqrt(3.0 / COUNT)))
    FAIL("%s has mean %g and variance %g, not %g and %g", what, mean + sum / COUNT, squares / COUNT, mean, variance);
}

// Sobol's first dimension: the bits of the Gray code, mirrored.
static uint64_t sobol(uint64_t index) { return __builtin_bitreverse64(index ^ index >> 1); }

static std::vector<unsigned> philox() {
  philox4x32_10_engine engine(SEED, 0, 0);
  return tabulate<unsigned>(COUNT, [&](size_t) { return engine.next(); });
}

// What the generator's first numbers must be, from the same engine on the CPU.
static std::vector<unsigned> expected_bits(rocrand_rng_type type) {
  if (type == ROCRAND_RNG_PSEUDO_PHILOX4_32_10) return philox();
  return tabulate<unsigned>(COUNT, [=](size_t i) -> unsigned {
    if (type == ROCRAND_RNG_PSEUDO_XORWOW) return xorwow_engine(SEED, i, 0).next();
    if (type == ROCRAND_RNG_QUASI_SOBOL32) return sobol(i) >> 32;
    return (mrg32k3a_engine(SEED, i, 0).next() - 1) * ROCRAND_MRG32K3A_UINT_NORM;
  });
}

static void check_generator(const char *name, rocrand_rng_type type) {
  rocrand_generator generator;
  RAND(rocrand_create_generator(&generator, type));
  if (type < ROCRAND_RNG_QUASI_DEFAULT) RAND(rocrand_set_seed(generator, SEED));
  DeviceArray<unsigned> whole(COUNT);
  DeviceArray<float> single(COUNT);
  DeviceArray<double> precise(COUNT);

  if (type == ROCRAND_RNG_QUASI_SOBOL64) {
    RAND(rocrand_generate_uniform_double(generator, precise, COUNT));
    expect_close(name, precise.read(), tabulate<double>(COUNT, [](size_t i) { return sobol(i) * 0x1p-64; }), 1e-15);
  } else {
    RAND(rocrand_generate(generator, whole, COUNT));
    if (type == ROCRAND_RNG_PSEUDO_MTGP32) expect_moments(name, whole, 0x1p31, 0x1p64 / 12);
    else expect_equal(name, whole.read(), expected_bits(type));
  }
  // rocRAND 5.3 makes floats from the low half of this generator's numbers, which is zero.
  if (type != ROCRAND_RNG_QUASI_SOBOL64) {
    RAND(rocrand_generate_uniform(generator, single, COUNT));
    expect_moments(name, single, 0.5, 1.0 / 12);
    RAND(rocrand_generate_normal(generator, single, COUNT, 3, 2));
    expect_moments(name, single, 3, 4);
  }
  RAND(rocrand_generate_normal_double(generator, precise, COUNT, -1, 3));
  expect_moments(name, precise, -1, 9);
  RAND(rocrand_generate_poisson(generator, whole, COUNT, 20));
  expect_moments(name, whole, 20, 20);
  RAND(rocrand_destroy_generator(generator));
}

static void check_hiprand() {
  hiprandGenerator_t generator;
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  RAND(hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_PHILOX4_32_10));
  RAND(hiprandSetStream(generator, stream));
  RAND(hiprandSetPseudoRandomGeneratorSeed(generator, SEED));
  DeviceArray<unsigned> whole(COUNT);
  DeviceArray<float> single(COUNT);
  RAND(hiprandGenerate(generator, whole, COUNT));
  expect_equal("hipRAND", whole.read(), philox());
  RAND(hiprandGenerateUniform(generator, single, COUNT));
  expect_moments("uniform", single, 0.5, 1.0 / 12);
  RAND(hiprandGenerateNormal(generator, single, COUNT, 3, 2));
  expect_moments("normal", single, 3, 4);
  RAND(hiprandGeneratePoisson(generator, whole, COUNT, 20));
  expect_moments("Poisson", whole, 20, 20);
  RAND(hiprandDestroyGenerator(generator));
}

int main(int count, char **names) {
  EXPECT(count > 1);
  for (std::string name : std::vector<char *>(names + 1, names + count)) {
    if (name == "hiprand") check_hiprand();
    else if (name == "philox") check_generator("philox", ROCRAND_RNG_PSEUDO_PHILOX4_32_10);
    else if (name == "xorwow") check_generator("xorwow", ROCRAND_RNG_PSEUDO_XORWOW);
    else if (name == "mrg32k3a") check_generator("mrg32k3a", ROCRAND_RNG_PSEUDO_MRG32K3A);
    else if (name == "mtgp32") check_generator("mtgp32", ROCRAND_RNG_PSEUDO_MTGP32);
    else if (name == "sobol32") check_generator("sobol32", ROCRAND_RNG_QUASI_SOBOL32);
    else if (name == "sobol64") check_generator("sobol64", ROCRAND_RNG_QUASI_SOBOL64);
    else FAIL("there is no generator %s", name.c_str());
  }
  return pass("rocRAND");
}
