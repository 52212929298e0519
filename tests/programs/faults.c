/* Makes a kernel of hip-rt's traps.bundle fail, and prints the codes and the message that follow. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "probes.h"

int hipDeviceSynchronize(void);
int hipDeviceReset(void);
int hipHostMalloc(void *memory, size_t size, unsigned flags);
const char *barehipGetLastErrorMessage(void);

static void *module;

static int launch(const char *name, void *pointer) {
  void *function, *params[] = {&pointer};
  CHECK(hipModuleGetFunction(&function, module, name));
  return hipModuleLaunchKernel(function, 2, 1, 1, 128, 1, 1, 0, NULL, params, NULL);
}

/* The runtime maps nothing read-only, so this takes the flag out of its request for one size. */
enum { READ_ONLY_SIZE = 74 << 20 };
int ioctl(int fd, unsigned long request, void *argument) {
  struct { unsigned long address, size, handle, offset; unsigned gpu, flags; } *allocation = argument;
  const unsigned long ALLOC_MEMORY_OF_GPU = 0xc0284b16;
  if (request == ALLOC_MEMORY_OF_GPU && allocation->size == READ_ONLY_SIZE) allocation->flags &= ~(1u << 31);
  return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}

static void *wait_beside(void *code) {
  *(int *)code = hipDeviceSynchronize();
  return NULL;
}

int main(int argc, char **argv) {
  CHECK(argc != 4);
  const char *kernel = argv[2], *memory = argv[3];
  enum { ROOM = 1 << 20 };
  void *image = aligned_alloc(4096, ROOM), *pointer = NULL;
  FILE *file = fopen(argv[1], "rb");
  CHECK(!file || !fread(image, 1, ROOM, file));
  CHECK(hipModuleLoadData(&module, image));

  unsigned *flag, *closed;
  CHECK(hipHostMalloc(&flag, 4, 0));
  CHECK(hipHostMalloc(&closed, 8, 0));
  *flag = *closed = 0;
  if (!strcmp(memory, "read-only")) CHECK(hipMalloc(&pointer, READ_ONLY_SIZE));
  if (!strcmp(memory, "zeros")) pointer = closed;
  if (!strcmp(kernel, "spoils_itself")) CHECK(launch(kernel, pointer) || hipDeviceSynchronize());

  int beside;
  pthread_t thread;
  CHECK(launch("gate", flag));
  CHECK(launch(kernel, pointer));
  CHECK(pthread_create(&thread, NULL, wait_beside, &beside));
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  int first = hipStreamSynchronize(NULL);
  printf("%s\n", barehipGetLastErrorMessage());
  CHECK(pthread_join(thread, NULL));
  int later = hipMalloc(&pointer, 4), reset = hipDeviceReset();
  printf("%d %d %d, reset %d", first, beside, later, reset);
  if (reset) return 0;

  enum { TO_HOST = 2 };
  unsigned result;
  CHECK(hipMalloc(&pointer, 4));
  CHECK(launch("stores", pointer));
  CHECK(hipMemcpy(&result, pointer, 4, TO_HOST));
  printf(", then %u", result);
}
