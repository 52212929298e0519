/* Ends as a compiled program does, with kernels in flight, and prints how many ran. argv[1] is kernels/probes.bundle. */
#include "probes.h"

int hipHostMalloc(void *memory, size_t size, unsigned flags);
void __hipUnregisterFatBinary(void *binary);

int main(int argc, char **argv) {
  void *binary = register_kernel(read_image(argv[1]), count, "count");
  unsigned *total;
  CHECK(hipHostMalloc(&total, sizeof *total, 0));
  *total = 0;
  for (int i = 0; i < 200; i++) __hipPushCallConfiguration(ONE, ONE, 0, NULL), count(total);
  __hipUnregisterFatBinary(binary);
  printf("%u\n", *total);
  return 0;
}
