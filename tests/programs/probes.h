/* What a compiler would put around kernels/probes.hip, with no HIP headers. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { unsigned x, y, z; } dim3;

int hipGetLastError(void);
int hipMalloc(void *memory, size_t size);
int hipMemset(void *memory, int value, size_t size);
int hipMemcpy(void *to, const void *from, size_t size, int kind);
int hipStreamCreate(void **stream);
int hipStreamSynchronize(void *stream);
int hipModuleLoadData(void **module, const void *image);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned lds, void *stream, void **params, void **extra);
int hipLaunchKernel(const void *host_stub, dim3 grid, dim3 block, void **params, size_t lds, void *stream);
int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds, void *stream);
int __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *lds, void **stream);
void *__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void *binary, const void *host_stub, const char *name, const char *again, int limit,
                           void *, void *, void *, void *, void *);

#define CHECK(call)                                    \
  do {                                                 \
    int error = (call);                                \
    if (error) printf("%s: %d\n", #call, error), exit(1); \
  } while (0)

static const dim3 ONE = {1, 1, 1};

static void *read_image(const char *path) {
  enum { ROOM = 1 << 16 };
  void *image = aligned_alloc(4096, ROOM);
  FILE *file = fopen(path, "rb");
  CHECK(!file || !fread(image, 1, ROOM, file));
  return image;
}

static inline void *register_kernel(void *image, const void *host_stub, const char *name) {
  struct wrapper { unsigned magic, version; void *image, *unused; } *wrapper = malloc(sizeof *wrapper);
  *wrapper = (struct wrapper){0x48495046, 1, image, NULL};
  void *binary = __hipRegisterFatBinary(wrapper);
  __hipRegisterFunction(binary, host_stub, name, name, -1, 0, 0, 0, 0, 0);
  return binary;
}

/* The stub that a compiler makes for `count`. */
static void count(unsigned *total) {
  dim3 grid, block;
  size_t lds;
  void *stream, *params[] = {&total};
  __hipPopCallConfiguration(&grid, &block, &lds, &stream);
  hipLaunchKernel(count, grid, block, params, lds, stream);
}
