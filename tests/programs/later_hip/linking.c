/* Runs `squares` from code that needs comgr. The arguments are a comgr or "-", the input's type, and its file. */
#include <dlfcn.h>
#include <sys/stat.h>

#include "later.h"

enum { AS_MODULE = 0, OPTIONS = 10000, OPTION_COUNT };

int hipLinkCreate(unsigned, int *, void **, void **), hipLinkComplete(void *, void **, size_t *), hipLinkDestroy(void *);
int hipLinkAddData(void *, int type, void *, size_t, const char *, unsigned, int *, void **);
int hipModuleLoad(void **, const char *);

static void succeed(int code) {
  if (code) printf("%d %s\n", code, barehipGetLastErrorMessage()), exit(0);
}

int main(int count, char **words) {
  void *link, *image, *module, *function;
  const char *options[] = {"-O2"}, *path = words[count - 1];
  struct stat file;
  size_t size;
  CHECK(stat(path, &file) || (strcmp(words[1], "-") && !dlopen(words[1], RTLD_NOW)));
  if (atoi(words[2]) == AS_MODULE) {
    succeed(hipModuleLoad(&module, path));
    CHECK(hipModuleGetFunction(&function, module, "squares"));
  } else {
    CHECK(hipLinkCreate(2, (int[]){OPTIONS, OPTION_COUNT}, (void *[]){options, (void *)1}, &link));
    REFUSED(hipLinkComplete(link, &image, &size), INVALID_CONFIGURATION);
    succeed(hipLinkAddData(link, atoi(words[2]), read_image(path), file.st_size, "squares", 0, NULL, NULL));
    succeed(hipLinkComplete(link, &image, &size));
    function = squares_in(image);
    CHECK(size < 64 || hipLinkDestroy(link));
  }
  check_squares(function, NULL);
  puts("ok");
}
