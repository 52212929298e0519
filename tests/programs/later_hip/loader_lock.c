/* Looks up a kernel that has only SPIR-V. The arguments are "program" or "library", a comgr, and the bundle.

   A constructor holds the dynamic loader's lock while it calls HIP, and another thread's `dlopen` waits for it. So here
   the runtime's `dlopen` of comgr waits for another thread's lookup of the same kernel. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "later.h"

int hipLibraryLoadData(void **, const void *, void *, void *, unsigned, void *, void *, unsigned);
int hipLibraryGetKernel(void **, void *, const char *), hipGetFuncBySymbol(void **, const void *);

static void *library, *others_kernel;
static char host_stub;
static int is_installed, searches, has_raced;

static int look_up(void **kernel) {
  return library ? hipLibraryGetKernel(kernel, library, "squares") : hipGetFuncBySymbol(kernel, &host_stub);
}

static void *constructor(void *kernel) {
  CHECK(look_up(kernel));
  return NULL;
}

void *dlopen(const char *name, int flags) {
  if (name && !strncmp(name, "libamd_comgr", 12)) {
    searches++;
    if (!is_installed) return NULL;
    pthread_t other;
    if (!has_raced++) CHECK(pthread_create(&other, NULL, constructor, &others_kernel) || pthread_join(other, NULL));
  }
  return ((__typeof__(dlopen) *)dlsym(RTLD_NEXT, "dlopen"))(name, flags);
}

int main(int count, char **words) {
  void *image = read_image(words[count - 1]), *kernel;
  if (strcmp(words[1], "library")) register_kernel(image, &host_stub, "squares");
  else CHECK(hipLibraryLoadData(&library, image, NULL, NULL, 0, NULL, NULL, 0));

  REFUSED(look_up(&kernel), NO_BINARY);
  EXPECT(searches && strstr(barehipGetLastErrorMessage(), "not installed"));
  searches = 0;
  REFUSED(look_up(&kernel), NO_BINARY);
  EXPECT(!searches);

  is_installed = dlopen(words[2], RTLD_NOW) != NULL;
  CHECK(look_up(&kernel));
  EXPECT(kernel == others_kernel);
  check_squares(kernel, NULL);
  puts("ok");
}
