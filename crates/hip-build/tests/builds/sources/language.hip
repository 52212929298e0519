// Each check that fails leaves its line in `failures`. The test runs this with AMD's headers too.
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

#define CHECK(...) failures[__LINE__] |= !(__VA_ARGS__)
#define KERNEL(name) extern "C" __global__ void name(unsigned char *all, int one)
// `one` keeps the compiler from working the results out.
#define START unsigned char *failures = all + 256 * threadIdx.x

KERNEL(integers) {
  START;
  unsigned u = one;
  long long wide = one;
  CHECK(__popc(0xf0f1 * u) == 9 && __popcll(0x7ull * u << 60) == 3);
  CHECK(__clz(one) == 31 && __clz(one - 1) == 32 && __clzll(wide << 40) == 23 && __clzll(wide - 1) == 64);
  CHECK(__ffs(one << 5) == 6 && __ffs(one - 1) == 0 && __ffsll(wide << 40) == 41);
  CHECK(__brev(3 * u) == 0xc0000000 && __brevll(5ull * u) == 0xaull << 60);
  CHECK(__mulhi(-one << 20, 3 << 20) == -768 && __umulhi(-u, 7) == 6);
  CHECK(__mul64hi(-wide << 40, 3ll << 40) == -196608 && __umul64hi(-wide, 7) == 6);
  CHECK(__mul24(0x7fffffe * one, 3) == -6 && __umul24(0x7000002 * u, 3) == 6);
  CHECK(__sad(-one, 4, 10) == 15 && __usad(u, 4, 10) == 13);
  CHECK(__funnelshift_l(0xab000000, u, 40) == 0x1ab && __funnelshift_r(0xab000000, u, 24) == 0x1ab);
  CHECK(__byte_perm(0x33221100 * u, 0x77665544, 0x4170) == 0x44117700);
  CHECK(min(one, -2) == -2 && max(u, 7u) == 7 && max(wide << 40, 5ll) == 1ll << 40 && abs(-one) == 1);
  CHECK(min(2.5f * one, NAN) == 2.5f && max(2.5 * one, 3.0) == 3);
  CHECK(__float_as_uint(one) == 0x3f800000 && __int_as_float(one << 30) == 2 && __double_as_longlong(2 * one) == 1ll << 62);
  CHECK(__float2int_rn(2.5f * one) == 2 && __float2int_rd(-2.5f * one) == -3 && __float2int_ru(2.5f * one) == 3);
}

KERNEL(spellings) {
  START;
  enum { TILE = 16 };
  static_assert(sizeof(uchar) == 1 && sizeof(ushort) == 2 && sizeof(uint) == 4 && sizeof(ulong) == 8, "");
  HIP_DYNAMIC_SHARED(float, dynamic)
  float x = one, s, c;
  CHECK(min(20 * one, TILE) == 16 && max(TILE, one) == 16 && sizeof *dynamic == 4);
  CHECK(hipThreadIdx_x == threadIdx.x && hipThreadIdx_y == 0 && hipBlockIdx_x == 0 && hipBlockDim_x == 128 && hipGridDim_z == 1);
  CHECK(__fsub_rn(x, 3) == -2 && __fdiv_rn(x, 3) == 0x1.555556p-2f && __frcp_rn(10 * x) == 0.1f && __dsub_rn(x, 0.25) == 0.75);
  CHECK(__fsqrt_rn(2.25f * x) == 1.5f && __ddiv_rn(x, 10) == 0.1 && __fma_rn(x, 2, 3) == 5);
  __sincosf(x, &s, &c);
  auto near = [](float a, float b) { return fabsf(a - b) < 1e-5f; };
  CHECK(near(s, 0.84147098f) && near(c, 0.54030231f) && near(__tanf(x), 1.5574077f) && near(__exp10f(x), 10) && near(__log10f(100 * x), 2));
  CHECK(__float2uint_rn(3.5f * x) == 4 && __float2uint_rn(3e9f * x) == 3000000000 && __uint2float_rn(-one) == 0x1p32f);
  CHECK(__double2int_rd(-0.5 * x) == -1 && __float2ll_rz(-0x1p40f * x) == -(1ll << 40) && __ull2double_rn(one) == 1);
  int lane = threadIdx.x % warpSize;
  CHECK(__lanemask_eq() == 1ull << lane && __popcll(__lanemask_lt()) == lane);
  if (lane % 2) CHECK(__popcll(__lanemask_lt()) == lane / 2);
}

KERNEL(reals) {
  START;
  float x = one, whole, s, c;
  int power;
  CHECK(frexpf(12 * x, &power) == 0.75f && power == 4 && ldexp(3.0 * one, -2) == 0.75);
  CHECK(modff(-2.25f * x, &whole) == -0.25f && whole == -2 && fmaf(x, 2, 3) == 5);
  CHECK(lroundf(2.5f * x) == 3 && lrint(2.5 * one) == 2 && __saturatef(3 * x) == 1);
  CHECK(isnan((x - 1) / (x - 1)) && isinf(x / (x - 1)) && isfinite(x) && signbit(-x));
  CHECK(pow(2 * x, 3) == 8 && sqrt(4.0 * one) == 2 && sizeof(exp(x)) == 4 && sizeof(exp(1.0)) == 8);
  sincosf(x, &s, &c);
  auto near = [](float a, float b) { return fabsf(a - b) < 1e-5f; };
  CHECK(near(s, 0.84147098f) && near(c, 0.54030231f) && near(__sinf(x), s) && near(__cosf(x), c));
  CHECK(near(__expf(x), 2.7182818f) && near(__logf(2 * x), 0.69314718f) && near(__log2f(8 * x), 3));
  CHECK(near(__powf(2 * x, 1.5f), 2.8284271f) && near(__fdividef(x, 8 * x), 0.125f) && near(__frsqrt_rn(4 * x), 0.5f));
}

KERNEL(vectors) {
  START;
  static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float4) == 16 && alignof(uchar2) == 2, "");
  static_assert(sizeof(double2) == 16 && alignof(double2) == 16 && alignof(half2) == 4 && sizeof(__hip_bfloat162) == 4, "");
  float4 a = make_float4(one, 2, 3, 4), b = {4, 3, 2, 1};
  CHECK(a + b == make_float4(5, 5, 5, 5) && a * 2.0f - b == make_float4(-2, 1, 4, 7) && a != b);
  a /= b;
  CHECK(a.x == 0.25f && a.w == 4 && (-a).z == -1.5f && (12.0f / b).y == 4);
  int3 i = make_int3(one, 6, 7);
  CHECK(((i << 1) ^ 3) % 4 == make_int3(1, 3, 1) && (~i).y == -7);
  dim3 block = blockDim;
  CHECK(block.x == 128 && block.y == 1 && gridDim.x == 1);
}

template <class T, class T2> __device__ bool works_on_pairs(T2 a, T2 b) {
  auto is = [](T2 pair, float low, float high) { return __low2float(pair) == low && __high2float(pair) == high; };
  T x = a.x, y = a.y;
  x += y;
  return is(a + b, 4, 6) && is(__hsub2(a, b), -2, -2) && is(__hmul2(a, b), 3, 8) && is(__h2div(b, a), 3, 2) &&
         is(__hfma2(a, b, a), 4, 10) && is(__hneg2(a), -1, -2) && is(__habs2(__hneg2(a)), 1, 2) &&
         is(__lowhigh2highlow(a), 2, 1) && is(h2exp2(a), 2, 4) && float(x) == 3 && x > y && __hle(y, x) && !__heq(x, y) &&
         float(__hmax(x, y)) == 3 && float(hsqrt(b.y)) == 2 && float(hrcp(y)) == 0.5f;
}

KERNEL(pairs) {
  START;
  float2 a = make_float2(one, 2), b = make_float2(3, 4 * one);
  CHECK(works_on_pairs<half>(__float22half2_rn(a), __floats2half2_rn(b.x, b.y)));
  CHECK(works_on_pairs<__hip_bfloat16>(__float22bfloat162_rn(a), __float22bfloat162_rn(b)));
  CHECK(__half22float2(__halves2half2(__int2half_rn(one), half(2.0))) == a && __half2int_rn(half(2.5f * one)) == 2);
  half nan = __ushort_as_half(0x7e00 * one);
  CHECK(__hisnan(nan) && __hltu(nan, nan) && !__hlt(nan, nan) && __hisinf(__float2half(7e4f * one)));
}

KERNEL(waves) {
  START;
  int lane = threadIdx.x % warpSize, own = threadIdx.x, first = own - lane;
  unsigned long long whole = ~0ull >> (64 - warpSize);
  CHECK(__lane_id() == lane && __activemask() == whole);
  CHECK(__shfl(own, 3) == first + 3);
  CHECK(__shfl(own, 11, 8) == own / 8 * 8 + 3);
  CHECK(__shfl_up(own, 3) == (lane < 3 ? own : own - 3));
  CHECK(__shfl_up(own, 3, 16) == (own % 16 < 3 ? own : own - 3));
  CHECK(__shfl_down(own, 5) == (lane + 5 < warpSize ? own + 5 : own));
  CHECK(__shfl_down(own, 5, 8) == (own % 8 < 3 ? own + 5 : own));
  CHECK(__shfl_xor(own, warpSize - 1) == first + warpSize - 1 - lane);
  CHECK(__shfl_xor(own, 8, 8) == (own & 8 ? own - 8 : own));
  CHECK(__shfl_xor(own + 1e12, 1) == (own ^ 1) + 1e12);
  CHECK(float(__shfl_xor(half(own), 2)) == (own ^ 2));
  CHECK(__ballot(lane % 4 == one) == (0x2222222222222222 & whole));
  CHECK(__any(lane == warpSize - 1) && !__any(lane == warpSize));
  CHECK(__all(lane < warpSize) && !__all(lane));
  if (lane % 2) CHECK(__ballot(one) == (0xaaaaaaaaaaaaaaaa & whole));
  CHECK(__shfl_down_sync(whole, own, 1, 2) == (own | 1));
  CHECK(__ballot_sync(whole, lane < 3) == 7);
  CHECK(__syncthreads_count(own % 3 == 0) == 43);
  CHECK(__syncthreads_or(own == 100));
  CHECK(!__syncthreads_and(own != 100));
  CHECK(__syncthreads_and(one));
}

struct Totals {
  int sum, difference, least, most, swapped;
  unsigned all, any, odd, up, down;
  float real, least_real;
  double wide_real, most_real;
  unsigned long long wide;
};

__device__ void add_up(unsigned char *failures, Totals *totals) {
  int own = threadIdx.x;
  if (own == 0) *totals = {0, 0, 0, 0, 0, ~0u};
  __syncthreads();
  atomicAdd(&totals->sum, own), atomicSub(&totals->difference, 2), atomicAdd_system(&totals->wide, 1ull << 33);
  atomicMin(&totals->least, -own), atomicMax(&totals->most, own - 5), atomicCAS(&totals->swapped, 0, 7);
  atomicAnd(&totals->all, ~(1u << own % 8)), atomicOr(&totals->any, 1u << own % 12), atomicXor(&totals->odd, own + 1u);
  atomicInc(&totals->up, 9), atomicDec(&totals->down, 9);
  atomicAdd(&totals->real, 0.5f), atomicAdd(&totals->wide_real, 0.25);
  atomicMin(&totals->least_real, -0.5f * own), atomicMax(&totals->most_real, 1.5 * own);
  __threadfence();
  __syncthreads();
  if (own != 0) return;
  CHECK(totals->sum == 8128 && totals->difference == -256 && totals->wide == 1ull << 40);
  CHECK(totals->least == -127 && totals->most == 122 && atomicExch(&totals->swapped, 1) == 7 && totals->swapped == 1);
  CHECK(totals->all == 0xffffff00 && totals->any == 0xfff && totals->odd == 128 && totals->up == 8 && totals->down == 2);
  CHECK(totals->real == 64 && totals->wide_real == 32 && totals->least_real == -63.5f && totals->most_real == 190.5);
}

__device__ Totals global_totals;

KERNEL(atomics) {
  START;
  __shared__ Totals shared_totals;
  add_up(failures, &global_totals);
  __syncthreads();
  add_up(failures, &shared_totals);
}

// Only newer releases of AMD's headers have all of these.
#ifdef BAREHIP_FUNCTION
template <class T, class T2, class Raw> __device__ void check_short(unsigned char *failures, int one, int bits_of_one) {
  static_assert(__is_trivially_copyable(T) && __is_trivially_copyable(T2), "");
  auto is = [](T2 pair, float low, float high) { return float(pair.x) == low && float(pair.y) == high; };
  T2 a(one, 5), b(3, 4), odd(NAN, one);
  CHECK(is(__hgt2(a, b), 0, 1) && is(__hle2(a, b), 1, 0) && is(__hltu2(odd, odd), 1, 0) && is(__hisnan2(odd), 1, 0));
  CHECK(__hbne2(a, b) && !__hbgt2(a, b) && is(__hmax2(a, b), 3, 5) && is(__hmin2(a, b), 1, 4));
  T h = one;
  Raw raw = h;
  CHECK(raw.x == bits_of_one && float(T(raw)) == 1);
  CHECK(float(h++) == 1 && float(++h) == 3 && float(h--) == 3 && is(--a, 0, 4));
  __shared__ T singles[128], sums[2];
  __shared__ T2 pairs[128], pair_sum;
  volatile T *single = singles + threadIdx.x;
  volatile T2 *pair = pairs + threadIdx.x;
  *single = h, *single += *single, *single = *single + h, *pair = a, *pair += b;
  CHECK(float(*single) == 6 && is(*pair, 3, 8));
  if (threadIdx.x == 0) sums[0] = sums[1] = 0, pair_sum = T2(0, 0);
  __syncthreads();
  atomicAdd(&sums[threadIdx.x % 4 == 0], T(one)), unsafeAtomicAdd(&pair_sum, T2(one, -2));
  __syncthreads();
  CHECK(float(sums[0]) == 96 && float(sums[1]) == 32 && is(pair_sum, 128, -256));
}

__device__ float unsafe_sum;
__device__ half half_sums[2];

KERNEL(ours) {
  START;
  long long start = clock64();
  check_short<half, half2, __half_raw>(failures, one, 0x3c00);
  check_short<__hip_bfloat16, __hip_bfloat162, __hip_bfloat16_raw>(failures, one, 0x3f80);
  unsafeAtomicAdd(&unsafe_sum, 0.5f), atomicAdd(&half_sums[1], half(one));
  __threadfence();
  __syncthreads();
  CHECK(unsafe_sum == 64 && float(half_sums[0]) == 0 && float(half_sums[1]) == 128);
  CHECK(__fsqrt_rn(2 * one) == 0x1.6a09e6p0f && __float2uint_rn(-3) == 0);
  CHECK(__any_sync(~0ull, __lane_id() == warpSize - 1) && !__all_sync(~0ull, __lane_id() < warpSize - 1));
  CHECK(__popcll(__lanemask_gt()) == warpSize - 1 - threadIdx.x % warpSize);
  bool has_moved = false;
  for (int reads = 0; reads < 100000 && !has_moved; reads++) has_moved = clock64() != start;
  CHECK(has_moved);
}
#endif

// The bits of a + b, a - b, a * b and a / b, and of the float and the double nearest.
template <class T> __device__ void round_all(const T *a, const T *b, const double *wide, T *out) {
  size_t at = blockIdx.x * blockDim.x + threadIdx.x;
  T *own = out + 6 * at;
  own[0] = a[at] + b[at], own[1] = a[at] - b[at], own[2] = a[at] * b[at], own[3] = a[at] / b[at];
  // Or else the compiler may round only once.
  volatile float narrow = wide[at];
  own[4] = T(float(narrow)), own[5] = T(wide[at]);
}
extern "C" __global__ void round_f16(const half *a, const half *b, const double *wide, half *out) { round_all(a, b, wide, out); }
extern "C" __global__ void round_bf16(const __hip_bfloat16 *a, const __hip_bfloat16 *b, const double *wide, __hip_bfloat16 *out) {
  round_all(a, b, wide, out);
}
