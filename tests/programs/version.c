/* Prints the major release of the HIP library that it gets: by linking, or with -DOPEN='"name"' by dlopen. */
#include <dlfcn.h>
#include <stdio.h>

int hipRuntimeGetVersion(int *version);

int main(void) {
  int version = 0;
#ifdef OPEN
  int (*get_version)(int *) = dlsym(dlopen(OPEN, RTLD_NOW), "hipRuntimeGetVersion");
#else
  int (*get_version)(int *) = hipRuntimeGetVersion;
#endif
  if (!get_version || get_version(&version)) return 1;
  printf("%d\n", version / 10000000);
  return 0;
}
