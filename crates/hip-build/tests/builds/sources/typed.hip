// Each kernel writes back what it was given.
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

template <class... T> __device__ void echo(double *out, T... values) { ((*out++ = values), ...); }

typedef unsigned short Small;
using Doubles = double *__restrict__;
typedef float Three __attribute__((ext_vector_type(3)));
struct Hidden;

extern "C" __global__ void numbers(Doubles out, bool a, signed char b, Small c, int d, size_t e, long long f, float g, double h) {
  echo(out, a, b, c, d, e, f, g, h);
}

extern "C" __global__ void vectors(double *out, half a, __hip_bfloat16 b, half2 c, float4 d, Three e, const uchar3 *f) {
  echo(out, float(a), float(b), __high2float(c), d.w, e.z, f[1].y);
}

extern "C" __global__ void pointers(double *out, const void *a, void *b, const bool *c, const int (*d)[2], const float &e, Hidden *) {
  echo(out, *(const short *)a, b == nullptr, *c, d[1][0], e);
}

namespace nn {
enum class Op : signed char { Add = -2, match };
typedef enum { SLOW, FAST = 0x80000000 } Speed;
struct Base { char tag; };
struct Shape : Base {
  static constexpr int RANK = 2;
  double sides[RANK][3];
  bool is_flat;
  Op op;
  const float *data;
  struct { short depth; };
  unsigned low : 4;
};
struct __attribute__((packed)) Tight { char a; int b; };
union Either { int a; float b; };

__global__ void records(double *out, Op op, Speed speed, Shape shape, const Tight *tight, Either either) {
  echo(out, int(op), speed, shape.tag, shape.sides[1][2], shape.is_flat, int(shape.op), *shape.data, shape.depth, tight[1].b, either.a);
}

template <class T, int N> __global__ void scale(double *out, T x) { echo(out, N * x); }
template __global__ void scale<float, -4>(double *, float);
}  // namespace nn

__global__ void fill(double *out, int x) { echo(out, x); }
__global__ void fill(double *out, float x) { echo(out, -x); }
extern "C" __global__ void move(double *self, int type, int on, int config, int None) { echo(self, type, on, config, None); }
extern "C" __global__ void load() {}

typedef struct __hip_texture *hipTextureObject_t;
extern "C" __global__ void sample(hipTextureObject_t) {}

#ifdef __gfx1100__
extern "C" __global__ void only_on_one() {}
extern "C" __global__ void differs(int) {}
#else
extern "C" __global__ void differs(float) {}
#endif
