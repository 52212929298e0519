/* Loads libraries as `import torch` and vLLM do. All arguments but the last are opened globally, and the last, the
   extension, locally. The runtime is then found again by the name of its mapped file, which must be the only one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

int main(int count, char **paths) {
  void *extension = NULL;
  for (int at = 1; at < count; at++) EXPECT(extension = dlopen(paths[at], RTLD_NOW | (at + 1 < count ? RTLD_GLOBAL : 0)));

  char line[4096], mapped[4096] = "";
  for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) {
    char *path = strchr(strtok(line, "\n"), '/');
    if (!path || strncmp(basename(path), "libamdhip64", 11)) continue;
    EXPECT(!*mapped || !strcmp(mapped, path));
    strcpy(mapped, path);
  }
  void *runtime = dlopen(mapped, RTLD_NOW), *memory;
  EXPECT(*mapped && runtime && dlsym(runtime, "hipRuntimeGetVersion") == dlsym(extension, "hipRuntimeGetVersion"));
  int (*allocate)(void **, size_t) = dlsym(runtime, "hipMalloc"), (*release)(void *) = dlsym(extension, "hipFree");
  EXPECT(allocate && release && !allocate(&memory, 256) && !release(memory));
  puts(mapped);
  return 0;
}
