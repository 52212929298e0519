/* For `barehip doctor`: it opens what PLACE leads to. */
#include <dlfcn.h>

int main(void) { return !dlopen(PLACE, RTLD_NOW); }
