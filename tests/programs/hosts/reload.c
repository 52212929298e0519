/* Opens the library in argv[1], launches a kernel and closes it again, 50 times. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(name, types, ...)                                                    \
  if (((int(*) types)dlsym(library, #name))(__VA_ARGS__)) puts(#name " failed"), exit(1)

static int entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void bump(void *count) { ++*(int *)count; }

int main(int argc, char **argv) {
  int threads = 0, descriptors = 0, callbacks = 0;
  for (int round = 0; round < 50; round++) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), *module, *function, *total;
    unsigned word = round;
    CALL(hipMalloc, (void **, size_t), &total, sizeof word);
    CALL(hipMemcpy, (void *, void *, size_t, int), total, &word, sizeof word, 1);
    CALL(hipModuleLoad, (void **, char *), &module, "kernels/probes.bundle");
    CALL(hipModuleGetFunction, (void **, void *, char *), &function, module, "count");
    CALL(hipModuleLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void **, void **), function, 1, 1, 1, 1,
         1, 1, 0, NULL, (void *[]){&total}, NULL);
    CALL(hipLaunchHostFunc, (void *, void (*)(void *), void *), NULL, bump, &callbacks);
    CALL(hipMemcpy, (void *, void *, size_t, int), &word, total, sizeof word, 2);
    CALL(hipModuleUnload, (void *), module);
    CALL(hipFree, (void *), total);
    if (dlclose(library) || word != round + 1 || callbacks != round + 1) return 1;
    if (round == 0) threads = entries("/proc/self/task"), descriptors = entries("/proc/self/fd");
  }
  printf("%d more threads, %d more descriptors\n", entries("/proc/self/task") - threads, entries("/proc/self/fd") - descriptors);
}
