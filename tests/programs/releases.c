/* Prints what differs between the three libraries, and what needs no HIP header to test. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int hipSetDevice(int), hipGetLastError(void), hipPeekAtLastError(void), hipFree(void *);
int hipGLGetDevices(void *, void *, unsigned, int);
const char *hipGetErrorName(int);

static void *find(const char *name) { return dlsym(RTLD_DEFAULT, name); }

static void last_error(void) {
  int (*latest)(void) = find("hipExtGetLastError");
  hipSetDevice(99);
  hipSetDevice(0);
  printf("%d", latest ? latest() : 0);
  printf(" %d", hipPeekAtLastError());
  printf(" %d", hipGetLastError());
  printf(" %d", hipGetLastError());
  printf(" %s\n", hipGetErrorName(912));
}

static void lookup(void) {
  int (*entry)(const char *, void **, unsigned long long, int *) = find("hipGetDriverEntryPoint");
  int (*own_entry)(const char *, void **, unsigned long long, int *) = find("hipGetDriverEntryPoint_spt");
  int (*own_address)(const char *, void **, int, unsigned long long, int *) = find("hipGetProcAddress_spt");
  void *function;
  int status = -1;
  printf("%d", !entry("hipMemcpy", &function, 0, &status) && !status && function == find("hipMemcpy"));
  printf("%d", !entry("hipMemcpy", &function, 2, NULL) && function == find("hipMemcpy_spt"));
  printf("%d", !entry("hipFree", &function, 2, NULL) && function == find("hipFree"));
  printf("%d", !own_entry("hipMemcpy", &function, 0, NULL) && function == find("hipMemcpy_spt"));
  printf("%d", !own_entry("hipMemcpy", &function, 1, NULL) && function == find("hipMemcpy"));
  printf("%d", !own_address("hipMemset", &function, 702, 0, NULL) && function == find("hipMemset_spt"));
  printf("%d", entry("puts", &function, 0, &status) == 1 && status == 1 && !function);
  printf("%d\n", entry("hipFree", &function, 3, NULL) == 1);
}

static void stub(void) {
  printf("%d", hipGLGetDevices(NULL, NULL, 0, 0));
  printf(" %d", hipGLGetDevices(NULL, NULL, 0, 0));
  printf(" %d\n", hipGetLastError());
}

static void halves(void) {
  float (*widen)(unsigned short) = find("__gnu_h2f_ieee");
  unsigned short (*narrow)(float) = find("__gnu_f2h_ieee");
  printf("%g %g %x %x\n", widen(0xc100), widen(0x0001), narrow(2049), narrow(1e6));
}

static void rtc(void) {
  int (*version)(int *, int *) = find("hiprtcVersion");
  const char *(*describe)(int) = find("hiprtcGetErrorString");
  int major, minor, result = version(&major, &minor);
  printf("%d %s\n", result, describe(result));
}

static void logged(void) {
  hipFree(NULL);
  hipSetDevice(-3);
}

int main(int count, char **words) {
#define PART(name) if (count == 2 && !strcmp(words[1], #name)) return name(), 0;
  PART(last_error) PART(lookup) PART(stub) PART(halves) PART(rtc) PART(logged)
  return 1;
}
