/* A binary whose two translation units keep their code in an archive: kernels/probes.hip and kernels/parts.hip.
 * As a program it runs itself, or else opens the library that it is given and then leaves the working folder. */
#include <dlfcn.h>
#include <unistd.h>

#include "probes.h"

__attribute__((section(".rocm_kpack_ref"))) static const char reference[] =
    "\x82\xb2" "kpack_search_paths" "\x91\xbb" "../.kpack/x_@GFXARCH@.kpack" "\xab" "kernel_name" "\xa5" "bin/x";
__attribute__((section(".hipFatBinSegment"))) static struct { unsigned magic, version; const void *map; size_t unit; }
    wrappers[] = {{0x4B504948, 1, reference, 0}, {0x4B504948, 1, reference, 1}};
static char read_outside;

int hipGetDeviceCount(int *count), hipSetDevice(int device);

__attribute__((constructor)) static void register_units(void) {
  __hipRegisterFunction(__hipRegisterFatBinary(&wrappers[0]), count, "count", "count", -1, 0, 0, 0, 0, 0);
  __hipRegisterFunction(__hipRegisterFatBinary(&wrappers[1]), &read_outside, "", "read_outside", -1, 0, 0, 0, 0, 0);
}

int run(void) {
  int devices, results[2];
  CHECK(hipGetDeviceCount(&devices));
  for (int device = 0; device < devices; device++) {
    int *first, *second;
    CHECK(hipSetDevice(device) || hipMalloc(&first, 8) || hipMemset(first, 1, 8));
    second = first + 1;
    /* Nothing is read before the first launch, so the archive may come only now. */
    if (getenv("LATE")) CHECK(rename(getenv("LATE"), ".kpack"));
    CHECK(hipLaunchKernel(count, ONE, ONE, (void *[]){&first}, 0, NULL));
    CHECK(hipLaunchKernel(&read_outside, ONE, ONE, (void *[]){&second}, 0, NULL));
    CHECK(hipMemcpy(results, first, 8, 2));
    printf("%x %x\n", results[0], results[1]);
  }
  return 0;
}

#ifndef LIBRARY
int main(int argc, char **argv) {
  if (argc < 2) return run();
  void *library = dlopen(argv[1], RTLD_NOW);
  CHECK(!library || chdir("/"));
  return ((int (*)(void))dlsym(library, "run"))();
}
#endif
