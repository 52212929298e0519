/* Prints whose HSA library it has, or with -DOPENS, that of each library that it opens. If one has
   a `main` instead, it calls that. With -DDECOY it is somebody else's HSA library. */
#include <dlfcn.h>
#include <stdio.h>

int hsa_status_string(int status, const char **text);

#ifdef DECOY
int hsa_status_string(int status, const char **text) { return 1; }
#else
static void print(int (*status_string)(int, const char **)) {
  const char *text;
  puts(status_string(0, &text) ? "decoy" : "ours");
}

int main(int count, char **names) {
#ifdef OPENS
  for (int at = 1; at < count; at++) {
    void *library = dlopen(names[at], RTLD_NOW);
    if (!library) return puts(dlerror());
    int (*its_main)(void) = dlsym(library, "main");
    its_main ? (void)its_main() : print(dlsym(library, "hsa_status_string"));
  }
#else
  print(hsa_status_string);
#endif
  return 0;
}
#endif
