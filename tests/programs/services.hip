// Prints, asserts or aborts in a kernel, as its argument says.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <string>

#pragma clang diagnostic ignored "-Wformat"

__host__ __device__ void print_strings() {
  printf("[%12s] [%-12s] [%.3s] [%*.*s] %d\n", "right", "left", "cut off here", -9, 2, "stars", 42);
  printf("[%*d] [%.*f] [%c] %5.1f%%\n", -6, -7, -1, 0.25, 0x141, 99.55);
}

__global__ void strings() { print_strings(); }

__device__ char variable_format[] = "variable %d\n";
__global__ void variable() { printf(variable_format, 5); }

__global__ void hostile(int *host_word) {
  printf("n: %n%d\n", host_word, 1);
  printf("missing: %d %s %f\n", 2);
  int result = printf("wide: %2000000000d\n", 3);
  printf("%d\n", result);
}

__global__ void asserts(int limit) { assert(threadIdx.x != limit); }

__global__ void aborts() {
  printf("last words\n");
  abort();
}

__global__ void chatters() {
  for (;;) printf("more\n");
}

int host_word = 7;

int main(int, char **arguments) {
  std::string mode = arguments[1];
  if (mode == "host") return print_strings(), 0;
  if (mode == "chatter") {
    chatters<<<1, 64>>>();
    // Until standard output, which is a file, shows that the kernel is under way.
    while (lseek(1, 0, SEEK_CUR) == 0) usleep(1000);
    return 0;
  }

  printf("before\n");
  if (mode == "strings" || mode == "fork") strings<<<1, 1>>>();
  if (mode == "twice") strings<<<1, 1>>>(), strings<<<1, 1>>>(), variable<<<1, 1>>>();
  if (mode == "hostile") hostile<<<1, 1>>>(&host_word);
  if (mode == "assert-holds") asserts<<<1, 128>>>(128);
  if (mode == "assert-fails") asserts<<<1, 128>>>(70);
  if (mode == "abort") aborts<<<1, 1>>>();
  hipError_t first = hipDeviceSynchronize();
  if (mode == "fork") {
    if (fork() == 0) exit(0);
    int status;
    if (wait(&status) < 0 || status != 0) return 1;
  }
  void *memory;
  hipError_t later = hipMalloc(&memory, 1);
  // Past the buffer of stdout, and with no flush at exit: only what the runtime flushed comes first.
  dprintf(1, "%s %s %d\n", hipGetErrorName(first), hipGetErrorName(later), host_word);
  _exit(0);
}
