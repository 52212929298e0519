// A user's program that is built against an installed barehip, and uses its header.
#include <barehip.h>
#include <stdio.h>

int hipSetDevice(int);

int main(void) {
  if (hipSetDevice(0) || !hipSetDevice(77)) return 1;
  printf("barehip %s: %s\n", BAREHIP_VERSION, barehipGetLastErrorMessage());
  return 0;
}
