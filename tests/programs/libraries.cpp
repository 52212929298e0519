// libraries BUNDLE COMPRESSED_BUNDLE: the module functions that ROCm 6.3.3 lacks, on kernels/parts.hip.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

enum hipError_t { SUCCESS, INVALID_VALUE, NO_BINARY = 209, INVALID_KERNEL_FILE = 218, INVALID_HANDLE = 400, NOT_FOUND = 500 };
using Spans = std::vector<std::pair<const void *, size_t>>;

hipError_t __hipExtractCodeObjectFromFatBinary(const void *, const std::vector<const char *> &, Spans &);
extern "C" {
hipError_t hipHostMalloc(int **, size_t, unsigned), hipDeviceSynchronize(), hipDeviceGetAttribute(int *, int, int);
hipError_t hipModuleLoadFatBinary(void **, const void *), hipModuleGetFunctionCount(unsigned *, void *);
hipError_t hipModuleLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
hipError_t hipLibraryLoadData(void **, const void *, int *, void **, unsigned, int *, void **, unsigned);
hipError_t hipLibraryLoadFromFile(void **, const char *, int *, void **, unsigned, int *, void **, unsigned);
hipError_t hipLibraryUnload(void *), hipLibraryGetKernel(void **, void *, const char *);
hipError_t hipLibraryGetKernelCount(unsigned *, void *), hipLibraryEnumerateKernels(void **, unsigned, void *);
hipError_t hipKernelGetLibrary(void **, void *), hipKernelGetName(const char **, void *);
hipError_t hipLibraryGetGlobal(void **, size_t *, void *, const char *), hipLibraryGetModule(void **, void *);
hipError_t hipLibraryGetManaged(int **, size_t *, void *, const char *), hipKernelGetFunction(void **, void *);
hipError_t hipKernelGetAttribute(int *, int, void *, int), hipKernelSetAttribute(int, int, void *, int);
hipError_t hipKernelGetParamInfo(void *, size_t, size_t *, size_t *);
}

static std::vector<char> contents(const char *path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

static void check_extraction(const char *bundle, const char *compressed) {
  Spans spans, again(3);
  EXPECT(__hipExtractCodeObjectFromFatBinary(bundle, {"gfx942", "gfx906", "gfx90a+xnack"}, spans) == NO_BINARY);
  EXPECT(spans.size() == 3 && !spans[1].first);
  // The processor's number stands in the ELF header's flags.
  EXPECT(((char *)spans[0].first)[48] == 0x4c && ((char *)spans[2].first)[48] == 0x3f);
  EXPECT(__hipExtractCodeObjectFromFatBinary(compressed, {"gfx90a", "gfx90a:xnack-"}, again) == SUCCESS);
  EXPECT(again.size() == 2 && again[0] == again[1] && !memcmp(again[0].first, "\177ELF", 4));
  EXPECT(__hipExtractCodeObjectFromFatBinary("this is not a bundle of any kind", {"gfx90a"}, spans) == INVALID_KERNEL_FILE);
}

static void check_library(void *library) {
  unsigned count = 0;
  void *add, *all[3] = {}, *owner;
  const char *name;
  size_t offset, size;
  EXPECT(!hipLibraryGetKernelCount(&count, library) && count == 2);
  EXPECT(!hipLibraryGetKernel(&add, library, "add") && hipLibraryGetKernel(all, library, "none") == NOT_FOUND);
  EXPECT(!hipLibraryEnumerateKernels(all, 1, library) && all[0] == add && !all[1]);
  EXPECT(!hipLibraryEnumerateKernels(all, 3, library) && !all[2]);
  EXPECT(!hipKernelGetName(&name, all[1]) && !strcmp(name, "read_outside"));
  EXPECT(!hipKernelGetLibrary(&owner, add) && owner == library);
  EXPECT(!hipKernelGetParamInfo(add, 0, &offset, &size) && offset == 0 && size == 1);
  EXPECT(!hipKernelGetParamInfo(add, 1, &offset, nullptr) && offset == 8);
  EXPECT(hipKernelGetParamInfo(add, 2, &offset, &size) == INVALID_VALUE);
  EXPECT(!hipLibraryGetGlobal(nullptr, &size, library, "numbers") && size == 12);
  EXPECT(!hipLibraryGetModule(&owner, library) && !hipModuleGetFunctionCount(&count, owner) && count == 2);
  const int MAX_DYNAMIC_LDS = 8;
  int lds, *out;
  EXPECT(!hipKernelSetAttribute(MAX_DYNAMIC_LDS, 512, add, 0) && hipKernelSetAttribute(0, 64, add, 0) == INVALID_VALUE);
  EXPECT(!hipKernelGetAttribute(&lds, MAX_DYNAMIC_LDS, add, 0) && lds == 512);
  EXPECT(hipLibraryGetManaged(&out, &size, library, "numbers") == NOT_FOUND);
  EXPECT(!hipLibraryGetManaged(&out, &size, library, "shared") && (*out)++ == 40);

  char scale = 2;
  EXPECT(!hipKernelGetFunction(&add, add));
  void *parameters[] = {&scale, &out};
  EXPECT(!hipHostMalloc(&out, sizeof *out, 0));
  EXPECT(!hipModuleLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters, nullptr));
  // With its kernel still in flight.
  EXPECT(!hipLibraryUnload(library) && !hipDeviceSynchronize() && *out == 48);
  EXPECT(hipKernelGetName(&name, add) == INVALID_HANDLE && hipLibraryUnload(library) == NOT_FOUND);
  EXPECT(hipLibraryGetKernelCount(&count, nullptr) == INVALID_VALUE);
}

int main(int, char **words) {
  std::vector<char> bundle = contents(words[1]), compressed = contents(words[2]);
  check_extraction(bundle.data(), compressed.data());
  void *library, *module;
  EXPECT(!hipLibraryLoadData(&library, compressed.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  check_library(library);
  EXPECT(!hipLibraryLoadFromFile(&library, words[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
  check_library(library);
  EXPECT(hipLibraryLoadFromFile(&library, "/no/such/file", nullptr, nullptr, 0, nullptr, nullptr, 0) == INVALID_VALUE);
  unsigned count = 0;
  EXPECT(!hipModuleLoadFatBinary(&module, bundle.data()) && !hipModuleGetFunctionCount(&count, module) && count == 2);
  // An MI210 has one XCC, 512 registers for a work-item, and the PCI id 0x740f.
  int attribute = 10018, value;
  if (!strcmp(getenv("KFD_SIM_GPUS"), "gfx90a"))
    for (int expected : {1, 512, 0x740f}) EXPECT(!hipDeviceGetAttribute(&value, attribute++, 0) && value == expected);
  puts("ok");
}
