// A module with one variable of each kind.
//
// build: parts.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1151,gfx1201
// build: parts.zstd.bundle --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201 --offload-compress
// build: parts.outside.bundle -DOUTSIDE --offload-arch=gfx90a,gfx942,gfx1030,gfx1100,gfx1201 --offload-compress

#define DEVICE __attribute__((device))

DEVICE int numbers[3] = {1, 2, 3};
DEVICE int nothing[0];
__attribute__((managed)) int shared = 40;
#ifdef OUTSIDE
// Weak, since the linker refuses any other undefined symbol.
extern DEVICE __attribute__((weak, visibility("default"))) int outside;
#else
DEVICE int outside;
#endif

extern "C" __attribute__((global)) void add(char scale, int *out) { *out = scale * numbers[2] + ++shared; }

extern "C" __attribute__((global)) void read_outside(int *out) { *out = &outside ? outside : -1; }
