// One image instruction in each kernel, so that LLVM decides the order and packing of its operands.
// Each thread has four words of address and four of data.
// build: images.gfx90a.co
// build: images.gfx1030.co
// build: images.gfx1100.co
// build: images.gfx1201.co

typedef int Words8 __attribute__((ext_vector_type(8)));
typedef int Words4 __attribute__((ext_vector_type(4)));
typedef float Floats __attribute__((ext_vector_type(4)));
typedef _Float16 Halves __attribute__((ext_vector_type(4)));

#define INTRINSIC(Result, name, llvm, ...) \
  __attribute__((device)) Result name(__VA_ARGS__) __asm("llvm.amdgcn." llvm);

#define KERNEL(name, Address, statement)                                                      \
  extern "C" __attribute__((global)) void name(const Words8 *images, const Words4 *samplers, \
                                               const Address *addresses, Floats *all) {       \
    Words8 image = *images;                                                                   \
    Words4 sampler = *samplers;                                                               \
    Address at = addresses[__builtin_amdgcn_workitem_id_x()];                                 \
    Floats &data = all[__builtin_amdgcn_workitem_id_x()];                                     \
    statement;                                                                                \
  }

#define OF_1(T) T
#define OF_2(T) T, T
#define OF_3(T) T, T, T
#define AT_1 at.x
#define AT_2 at.x, at.y
#define AT_3 at.x, at.y, at.z
#define SAMPLING Words8, Words4, bool, int, int
#define SAMPLED image, sampler, false, 0, 0

// The fourth word of an address is the level, which gfx90a cannot give when it samples.
#ifdef __gfx90a__
#define SAMPLE(dim, n)                                                                          \
  INTRINSIC(Floats, take_##dim, "image.sample." #dim ".v4f32.f32", int, OF_##n(float), SAMPLING) \
  KERNEL(sample_##dim, Floats, data = take_##dim(15, AT_##n, SAMPLED))
#else
#define SAMPLE(dim, n)                                                                                    \
  INTRINSIC(Floats, take_##dim, "image.sample.l." #dim ".v4f32.f32", int, OF_##n(float), float, SAMPLING) \
  KERNEL(sample_##dim, Floats, data = take_##dim(15, AT_##n, at.w, SAMPLED))
#endif

#define SHAPE(dim, n)                                                                                               \
  SAMPLE(dim, n)                                                                                                    \
  INTRINSIC(Floats, get_##dim, "image.load.mip." #dim ".v4f32.i32", int, OF_##n(int), int, Words8, int, int)        \
  INTRINSIC(void, put_##dim, "image.store.mip." #dim ".v4f32.i32", Floats, int, OF_##n(int), int, Words8, int, int) \
  KERNEL(load_##dim, Words4, data = get_##dim(15, AT_##n, at.w, image, 0, 0))                                       \
  KERNEL(store_##dim, Words4, put_##dim(data, 15, AT_##n, at.w, image, 0, 0))

SHAPE(1d, 1)
SHAPE(2d, 2)
SHAPE(3d, 3)
SHAPE(cube, 3)
SHAPE(1darray, 2)
SHAPE(2darray, 3)

INTRINSIC(Halves, get_halves, "image.load.2d.v4f16.i16", int, short, short, Words8, int, int)
KERNEL(load_halves, Words4, data = __builtin_convertvector(get_halves(15, at.x, at.y, image, 0, 0), Floats))
KERNEL(load_two, Words4, data.xy = get_2d(15, at.x, at.y, 0, image, 0, 0).yw)

INTRINSIC(Floats, get_record, "struct.buffer.load.format.v4f32", Words4, int, int, int, int)
INTRINSIC(void, put_record, "struct.buffer.store.format.v4f32", Floats, Words4, int, int, int, int)
KERNEL(load_buffer, Words4, data = get_record(image.lo, at.x, 0, 0, 0))
KERNEL(store_buffer, Words4, put_record(data, image.lo, at.x, 0, 0, 0))

#ifndef __gfx90a__
INTRINSIC(Floats, gather, "image.gather4.lz.2d.v4f32.f32", int, float, float, SAMPLING)
KERNEL(gather_second, Floats, data = gather(2, at.x, at.y, SAMPLED))

// The data comes in as the two gradients.
INTRINSIC(Floats, slope, "image.sample.d.2d.v4f32.f32.f32", int, OF_2(float), OF_2(float), OF_2(float), SAMPLING)
INTRINSIC(Floats, half_slope, "image.sample.d.2d.v4f32.f16.f32", int, OF_2(_Float16), OF_2(_Float16), OF_2(float), SAMPLING)
KERNEL(sample_gradients, Floats, data = slope(15, data.x, data.y, data.z, data.w, at.x, at.y, SAMPLED))
KERNEL(sample_half_gradients, Floats, data = half_slope(15, data.x, data.y, data.z, data.w, at.x, at.y, SAMPLED))
#endif
