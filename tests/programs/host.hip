// host LIBRARY [barehip]: a program of two files (-fgpu-rdc), linked to one copy of plugin.hip, that opens and closes another.
#include <dlfcn.h>

#include "../clients/check.h"

extern __device__ int defined_elsewhere;
__device__ int triple(int value);
extern "C" int next_number();

__managed__ int total = 1000;
__global__ void across_files() { total += triple(defined_elsewhere); }
template <int VALUE> __global__ void constant(int *out) { *out = VALUE; }

static bool has_loaded_code() {
  size_t free_bytes, all;
  CHECK(hipMemGetInfo(&free_bytes, &all));
  return free_bytes < all;
}

int main(int, char **words) {
  // ROCm leaves kernels a null pointer for the managed variables of a library that is opened late.
  const bool is_barehip = words[2];
  if (is_barehip) printf("code is %s\n", has_loaded_code() ? "loaded" : "not loaded");
  const int seven = 7;
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(defined_elsewhere), &seven, sizeof seven));
  across_files<<<1, 1>>>();
  CHECK(hipDeviceSynchronize());
  EXPECT(total == 1021);

  for (int round = 0; round < 3; round++) {
    void *library = dlopen(words[1], RTLD_NOW);
    if (!library) FAIL("%s", dlerror());
    auto opened_number = (int (*)())dlsym(library, "next_number");
    const void *kernel = ((const void *(*)())dlsym(library, "kernel"))();
    // Its variables start afresh each time, and those of the linked copy go on.
    EXPECT(opened_number() == 200 && opened_number() == 201);
    EXPECT(next_number() == 100 + round);
    // A closed library's managed variable is freed, though the next one's may take its place.
    static const void *last_place;
    const void *place = is_barehip ? ((const void *(*)())dlsym(library, "managed"))() : nullptr;
    size_t size;
    EXPECT(!round || place == last_place || hipMemPtrGetInfo((void *)last_place, &size) != hipSuccess);
    last_place = place;
    dlclose(library);
    hipFuncAttributes attributes;
    EXPECT(hipFuncGetAttributes(&attributes, kernel) != hipSuccess);
    (void)hipGetLastError();
    DeviceArray<int> out(1);
    constant<5><<<1, 1>>>(out);
    expect_equal("constant", out.read(), {5});
  }
  return pass("libraries");
}
