// Prints the PCI address of each device that the library in its argument offers.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
  void *library = dlopen(words[1], RTLD_NOW);
  int (*get_address)(char *, int, int) = dlsym(library, "hipDeviceGetPCIBusId");
  char address[16];
  for (int device = 0; !get_address(address, sizeof address, device); device++) puts(address);
  fflush(stdout);
  _exit(0);
}
