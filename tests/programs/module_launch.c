/* Runs kernels/squares.hip, whose code object is argv[1], with no HIP headers or compiler.
 * Prints the results. When a call fails, its error code is the exit status. */
#include <stddef.h>
#include <stdio.h>

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, N = 192 };

int hipRuntimeGetVersion(int *version);
int hipGetDeviceCount(int *count);
const char *hipGetErrorName(int error);
int hipMalloc(void **memory, size_t size);
int hipFree(void *memory);
int hipMemcpy(void *to, const void *from, size_t size, int kind);
int hipModuleLoad(void **module, const char *path);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned lds, void *stream, void **params, void **extra);
int hipModuleUnload(void *module);

#define CHECK(call)                                         \
  do {                                                      \
    int error = (call);                                     \
    if (error) {                                            \
      printf("%s: %s\n", #call, hipGetErrorName(error));    \
      return error;                                         \
    }                                                       \
  } while (0)

int main(int argc, char **argv) {
  int version, count, offset = 7, values[N];
  void *in, *out, *module, *function, *params[] = {&in, &out, &offset};
  for (int i = 0; i < N; i++) values[i] = i;

  CHECK(hipGetDeviceCount(&count));
  CHECK(hipRuntimeGetVersion(&version));
  CHECK(hipMalloc(&in, sizeof values));
  CHECK(hipMalloc(&out, sizeof values));
  CHECK(hipMemcpy(in, values, sizeof values, HOST_TO_DEVICE));
  CHECK(hipModuleLoad(&module, argv[1]));
  CHECK(hipModuleGetFunction(&function, module, "squares"));
  CHECK(hipModuleLaunchKernel(function, N / 64, 1, 1, 64, 1, 1, 0, NULL, params, NULL));
  CHECK(hipMemcpy(values, out, sizeof values, DEVICE_TO_HOST));
  CHECK(hipModuleUnload(module));
  CHECK(hipFree(in));
  CHECK(hipFree(out));

  printf("HIP %d, %d GPUs:", version / 10000000, count);
  for (int i = 0; i < N; i++) printf(" %d", values[i]);
  printf("\n");
  return 0;
}
