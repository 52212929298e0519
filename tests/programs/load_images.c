/* Loads each file that is named, in each way, and prints "code, tab, message" for each try.
 * With "--by-path" first, it tries only hipModuleLoad. Last comes its peak memory, in KiB. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int hipModuleLoad(void **module, const char *path);
int hipModuleLoadData(void **module, const void *image);
int hipModuleLoadFatBinary(void **module, const void *image);
int hipModuleLoadDataEx(void **module, const void *image, unsigned count, int *options, void **values);
int hipModuleGetFunction(void **function, void *module, const char *name);
const char *barehipGetLastErrorMessage(void);

static void *module;

static void report(int code) {
  void *function;
  if (!code) code = hipModuleGetFunction(&function, module, "count");
  printf("%d\t%s\n", code, code ? barehipGetLastErrorMessage() : "");
}

int main(int argc, char **argv) {
  int by_path = !strcmp(argv[1], "--by-path");
  for (int i = 1 + by_path; i < argc; i++) {
    report(hipModuleLoad(&module, argv[i]));
    if (by_path) continue;
    int file = open(argv[i], O_RDONLY);
    void *image = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    report(hipModuleLoadData(&module, image));
    report(hipModuleLoadFatBinary(&module, image));
    report(hipModuleLoadDataEx(&module, image, 0, NULL, NULL));
  }
  char line[256];
  long peak;
  for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
    if (sscanf(line, "VmHWM: %ld", &peak) == 1) printf("%ld\tpeak\n", peak);
}
