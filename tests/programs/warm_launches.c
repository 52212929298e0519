/* Counts the allocations and system calls of a thread while it launches. argv[1] is kernels/probes.bundle. */
#define _GNU_SOURCE
#include "counting.h"

static void *function;
static unsigned *total;
static int failures;

static void module_launch(void) {
  void *params[] = {&total};
  failures += !!hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, params, NULL);
}

static void chevron_launch(void) {
  __hipPushCallConfiguration(ONE, ONE, 0, stream);
  count(total);
  failures += !!hipGetLastError();
}

/* Shows that the counters can count. */
static void control(void) {
  static void *volatile memory;
  free(memory = malloc(1));
  getppid();
}

int main(int argc, char **argv) {
  void *module, *image = read_image(argv[1]);
  unsigned result;
  register_kernel(image, count, "count");
  CHECK(hipModuleLoadData(&module, image));
  CHECK(hipModuleGetFunction(&function, module, "count"));
  CHECK(hipMalloc(&total, sizeof *total));
  CHECK(hipMemset(total, 0, sizeof *total));

  measure("control", control);
  measure("module launch, null stream", module_launch);
  CHECK(hipStreamCreate(&stream));
  measure("module launch", module_launch);
  measure("<<<>>>", chevron_launch);
  CHECK(hipMemcpy(&result, total, sizeof result, 2));
  printf("%u ran, %d failed\n", result, failures);
  return 0;
}
