// Launches, kernels' attributes, and occupancy.
#include "oracle.h"

#include <hip/hip_ext.h>

__global__ void add(int *out, short amount) { atomicAdd(out, amount); }
__global__ void __launch_bounds__(128) bounded() {}
__global__ void with_lds(int *out) {
  __shared__ int fixed[1024];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = dynamic[threadIdx.x] = threadIdx.x;
  __syncthreads();
  *out = fixed[*out] + dynamic[*out];
}
__global__ void __launch_bounds__(256) many_registers() { asm volatile("" ::: "v200"); }
void no_kernel() {}

#define KERNEL(name) reinterpret_cast<const void *>(name)

// The arguments of `add`, in both forms.
struct Call {
  struct {
    int *out;
    short amount = 1;
  } packed;
  size_t size = sizeof packed;
  void *pointers[2] = {&packed.out, &packed.amount};
  void *extra[5] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};

  Call() {
    hipHostMalloc(&packed.out, 8);
    memset(packed.out, 0, 8);
  }
  // What was added since the last call.
  int total(int index = 0) {
    hipDeviceSynchronize();
    int sum = packed.out[index];
    packed.out[index] = 0;
    return sum;
  }
};

hipFunction_t function_of(const void *kernel) {
  hipFunction_t function = nullptr;
  hipGetFuncBySymbol(&function, kernel);
  return function;
}

hipStream_t stale_stream() {
  hipStream_t stream;
  hipStreamCreate(&stream);
  hipStreamDestroy(stream);
  return stream;
}

SECTION(registered) {
  Call call;
  auto launch = [&](dim3 grid, dim3 block, size_t lds = 0, hipStream_t stream = nullptr) {
    return hipLaunchKernel(KERNEL(add), grid, block, call.pointers, lds, stream);
  };
  CODE(launch({2, 3}, {4, 1, 5}));
  VALUE(call.total());
  CODE(launch(1, 1, 65536, hipStreamPerThread));
  VALUE(call.total());
  CODE(launch(0, 1));
  CODE(launch(1, {1, 0, 1}));
  CODE(launch(1, 1025));
  CODE(launch(1, {32, 32, 2}));
  CODE(launch(1u << 31, 2));
  CODE(launch(1, 1, 65537));
  if (IS_HIP_7) AMD_CRASHES_IN(7, launch(1, 1, 0, stale_stream()), hipErrorInvalidValue);
  else AMD_CRASHES_IN(6, launch(1, 1, 0, stale_stream()), hipErrorContextIsDestroyed);
  CODE(hipLaunchKernel(KERNEL(add), 1, 1, nullptr, 0, nullptr));
  CODE(hipLaunchKernel(KERNEL(bounded), 1, 128, nullptr, 0, nullptr));
  CODE(hipLaunchKernel(KERNEL(bounded), 1, 129, nullptr, 0, nullptr));
  CODE(hipLaunchKernel(nullptr, 1, 1, call.pointers, 0, nullptr));
  AMD_CRASHES_IN(7, hipLaunchKernel(KERNEL(no_kernel), 1, 1, call.pointers, 0, nullptr), hipErrorInvalidDeviceFunction);
  VALUE(call.total());
}

SECTION(loaded) {
  Call call;
  hipFunction_t f = function_of(KERNEL(add));
  auto launch = [&](unsigned grid, unsigned block, void **pointers, void **extra, unsigned lds = 0) {
    return hipModuleLaunchKernel(f, grid, 1, 1, block, 1, 1, lds, nullptr, pointers, extra);
  };
  CODE(launch(2, 3, call.pointers, nullptr));
  CODE(launch(5, 7, nullptr, call.extra));
  VALUE(call.total());
  if (IS_HIP_7) CODE(hipLaunchKernel(f, 3, 3, call.pointers, 0, nullptr)), VALUE(call.total());
  CODE(launch(1, 1, call.pointers, call.extra));
  CODE(launch(1, 1, nullptr, nullptr));
  CODE(launch(0, 1, call.pointers, nullptr));
  CODE(launch(1, 0, call.pointers, nullptr));
  CODE(launch(1, 1025, call.pointers, nullptr));
  CODE(launch(1u << 30, 4, call.pointers, nullptr));
  CODE(launch(1, 1, call.pointers, nullptr, 65537));
  call.extra[2] = (void *)7;
  CODE(launch(1, 1, nullptr, call.extra));
  CODE(hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, call.pointers, nullptr));
  CODE(hipModuleLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, stale_stream(), call.pointers, nullptr));
  VALUE(call.total());
}

SECTION(by_pointer) {
  Call call;
  short amount = 7;
  CODE(hipConfigureCall(2, 3, 0, nullptr));
  CODE(hipSetupArgument(&amount, 2, 8));
  CODE(hipSetupArgument(&call.packed.out, 8, 0));
  CODE(hipLaunchByPtr(KERNEL(add)));
  VALUE(call.total());
  CODE(hipConfigureCall(1, 1, 0, nullptr));
  CODE(hipLaunchByPtr(nullptr));
  CODE(hipConfigureCall(0, 1, 0, nullptr));
  CODE(hipLaunchByPtr(KERNEL(bounded)));

  dim3 grid, block;
  size_t lds;
  hipStream_t stream;
  CODE(hipConfigureCall({1, 2, 3}, {4, 5, 6}, 7, hipStreamPerThread));
  AMD_CRASHES(hipSetupArgument(nullptr, 4, 0), hipErrorInvalidValue);
  AMD_CRASHES(hipSetupArgument(&amount, 2, SIZE_MAX), hipErrorInvalidValue);
  CODE(__hipPopCallConfiguration(&grid, &block, &lds, &stream));
  VALUE(grid.z * 100 + block.y * 10 + lds);
  VALUE(stream == hipStreamPerThread);
  AMD_CRASHES(hipSetupArgument(&amount, 2, 0), hipErrorMissingConfiguration);
  AMD_CRASHES(hipLaunchByPtr(KERNEL(add)), hipErrorMissingConfiguration);
}

SECTION(with_events) {
  Call call;
  hipEvent_t start, stop, stale;
  hipEventCreate(&start), hipEventCreate(&stop), hipEventCreate(&stale), hipEventDestroy(stale);
  auto launch = [&](unsigned block, hipEvent_t start, hipEvent_t stop, int flags) {
    return hipExtLaunchKernel(KERNEL(add), 2, block, call.pointers, 0, nullptr, start, stop, flags);
  };
  float time = -1;
  CODE(launch(1025, start, stop, 0));
  CODE(hipEventElapsedTime(&time, start, start));
  CODE(launch(64, start, stop, 0));
  CODE(hipEventSynchronize(stop));
  VALUE(*call.packed.out);
  CODE(hipEventElapsedTime(&time, start, stop));
  VALUE(time > 0);
  CODE(launch(1, nullptr, stop, hipExtAnyOrderLaunch));
  CODE(launch(1, start, nullptr, 0));
  CODE(launch(1, stale, nullptr, 0));
  CODE(launch(1, nullptr, stale, 0));
  VALUE(call.total());
  DIFFERS(launch(1, nullptr, nullptr, 0x10), hipSuccess, hipErrorInvalidValue, "We refuse flags that HIP does not define");
  CODE(hipDeviceSynchronize());
}

SECTION(in_work_items) {
  Call call;
  hipFunction_t f = function_of(KERNEL(add));
  auto launch = [&](dim3 items, dim3 block, size_t lds = 0) {
    return hipExtModuleLaunchKernel(f, items.x, items.y, items.z, block.x, block.y, block.z, lds, nullptr,
                                    call.pointers, nullptr, nullptr, nullptr, 0);
  };
  CODE(launch({128, 4}, {64, 2}));
  VALUE(call.total());
  CODE(launch(10, 64));
  VALUE(call.total());
  CODE(launch(100, 64));
  CODE(launch(0, 64));
  CODE(launch(64, 0));
  CODE(launch(64, 2048));
  CODE(launch(64, 64, 65537));
  CODE(hipHccModuleLaunchKernel(f, 6, 1, 1, 3, 1, 1, 0, nullptr, nullptr, call.extra, nullptr, nullptr));
  CODE(hipHccModuleLaunchKernel(nullptr, 6, 1, 1, 3, 1, 1, 0, nullptr, nullptr, call.extra, nullptr, nullptr));
  VALUE(call.total());

  hipModule_t module;
  CODE(hipModuleLoad(&module, "../crates/hip-rt/tests/runtime/kernels/shapes.bundle"));
  CODE(hipModuleGetFunction(&f, module, "census"));
  for (dim3 items : {dim3(100), dim3(9, 7, 5), dim3(3, 4, 1)}) {
    CODE(launch(items, {8, 4, 2}));
    VALUE(call.total(0));
    VALUE(call.total(1));
  }
}

SECTION(on_several_devices) {
  Call calls[2];
  hipLaunchParams list[3] = {};
  for (int device : {0, 1}) {
    hipSetDevice(device);
    list[device] = {(void *)add, dim3(device + 1), dim3(5), calls[device].pointers, 0, nullptr};
    hipStreamCreate(&list[device].stream);
  }
  DIFFERS_IN(7, hipExtLaunchMultiKernelMultiDevice(list, 2, 0), hipErrorInvalidValue, hipSuccess,
             "Launches on several devices may come in any order and differ in shape, as before HIP 7");
  auto totals = [&] { return calls[0].total() + 100 * calls[1].total(); };
  VALUE(IS_HIP_7 && on_amd() ? 1005 : totals());
  list[0].gridDim = 2;
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 2, 0));
  VALUE(totals());
  hipSetDevice(0);
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 1, hipCooperativeLaunchMultiDeviceNoPreSync));
  VALUE(totals());
  CODE(hipExtLaunchMultiKernelMultiDevice(nullptr, 2, 0));
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 0, 0));
  list[2] = list[1];
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 3, 0));
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 2, 4));
  CODE(hipExtLaunchMultiKernelMultiDevice(list + 1, 2, 0));
  list[2].stream = nullptr;
  CODE(hipExtLaunchMultiKernelMultiDevice(list + 2, 1, 0));
  list[2].stream = stale_stream();
  CODE(hipExtLaunchMultiKernelMultiDevice(list + 2, 1, 0));
  list[1].blockDim = 0;
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 2, 0));
  list[0].func = nullptr;
  CODE(hipExtLaunchMultiKernelMultiDevice(list, 1, 0));
}

SECTION(attributes) {
  for (const void *kernel : {KERNEL(bounded), KERNEL(with_lds), KERNEL(many_registers)}) {
    // ROCm 6.3 counts too few registers for these chips. tests/generations.rs compares ours with LLVM's count.
    if (kernel == KERNEL(many_registers) && (is_model("gfx11") || is_model("gfx12"))) continue;
    hipFuncAttributes all;
    CODE(hipFuncGetAttributes(&all, kernel));
    VALUE(all.maxThreadsPerBlock);
    VALUE(all.sharedSizeBytes);
    VALUE(all.maxDynamicSharedSizeBytes);
    VALUE(all.localSizeBytes);
    VALUE(all.numRegs);
    DIFFERS_IN(7, all.constSizeBytes, SIZE_MAX, 0, "ROCm 7.2 subtracts one from the size of a kernel's constant memory");
    VALUE(all.cacheModeCA);
    VALUE(all.preferredShmemCarveout);
  }
  int value;
  hipFunction_t f = function_of(KERNEL(with_lds));
  for (int which = 0; which <= HIP_FUNC_ATTRIBUTE_MAX; which++) {
    value = -7;
    CODE(hipFuncGetAttribute(&value, hipFunction_attribute(which), f));
    bool is_version = which == HIP_FUNC_ATTRIBUTE_PTX_VERSION || which == HIP_FUNC_ATTRIBUTE_BINARY_VERSION;
    if (!is_version && which != HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES) VALUE(value);
  }
  hipFuncAttributes all;
  CODE(hipFuncGetAttributes(&all, KERNEL(add)));
  DIFFERS_IN(6, all.ptxVersion == all.binaryVersion && all.binaryVersion >= 90, false, true, "ROCm 6.3 reports fixed versions of a kernel's code, and later releases its GPU's");
  CODE(hipFuncGetAttribute(nullptr, HIP_FUNC_ATTRIBUTE_NUM_REGS, f));
  CODE(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_NUM_REGS, nullptr));
  CODE(hipFuncGetAttributes(nullptr, KERNEL(add)));
  CODE(hipFuncGetAttributes(&all, nullptr));
  CODE(hipFuncGetAttributes(&all, KERNEL(no_kernel)));
}

SECTION(wishes) {
  CODE(hipFuncSetCacheConfig(KERNEL(add), hipFuncCachePreferL1));
  DIFFERS_IN(6, hipFuncSetCacheConfig(KERNEL(add), hipFuncCache_t(9)), hipSuccess, hipErrorInvalidValue,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  CODE(hipFuncSetSharedMemConfig(KERNEL(add), hipSharedMemBankSizeEightByte));
  DIFFERS_IN(6, hipFuncSetSharedMemConfig(nullptr, hipSharedMemBankSizeDefault), hipSuccess, hipErrorInvalidDeviceFunction,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  hipFuncCache_t cache;
  hipSharedMemConfig banks;
  CODE(hipDeviceSetCacheConfig(hipFuncCachePreferShared));
  CODE(hipDeviceSetCacheConfig(hipFuncCache_t(9)));
  CODE(hipDeviceGetCacheConfig(&cache));
  VALUE(cache);
  CODE(hipDeviceGetCacheConfig(nullptr));
  CODE(hipDeviceSetSharedMemConfig(hipSharedMemBankSizeEightByte));
  CODE(hipDeviceSetSharedMemConfig(hipSharedMemConfig(9)));
  CODE(hipDeviceGetSharedMemConfig(&banks));
  VALUE(banks);
  CODE(hipDeviceGetSharedMemConfig(nullptr));
}

static void show_grid(int grid, int block) {
  int units;
  (void)hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0);
  // Of block sizes that fill a unit about equally, each runtime picks the best by its own count.
  if (is_radeon()) VALUE(grid % units == 0 && grid > 0 && block > 0);
  else VALUE(grid * 10000 + block);
}

SECTION(occupancy) {
  int count, grid, block;
  for (const void *kernel : {KERNEL(add), KERNEL(with_lds), KERNEL(many_registers)}) {
    // These chips deal registers out by 24, to which ROCm rounds as if that were a power of two.
    if (kernel == KERNEL(many_registers) && (is_model("gfx11") || is_model("gfx12"))) continue;
    hipFunction_t f = function_of(kernel);
    for (size_t lds : {0, 10000}) {
      // The difference in counting LDS is below.
      if (is_radeon() && (lds || kernel == KERNEL(with_lds))) continue;
      for (int size : {1, 65, 256}) {
        CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, size, lds));
        VALUE(count);
      }
      CODE(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&count, f, 1025, lds));
      VALUE(count);
      CODE(hipOccupancyMaxPotentialBlockSize(&grid, &block, kernel, lds, 256));
      show_grid(grid, block);
      CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, block, lds));
      VALUE(grid / count);
    }
  }
  hipFunction_t f = function_of(KERNEL(add));
  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&count, KERNEL(add), 64, 65537, 1));
  VALUE(count);
  CODE(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&count, f, 192, 0, 0));
  VALUE(count);
  CODE(hipModuleOccupancyMaxPotentialBlockSize(&grid, &block, f, 0, 0));
  show_grid(grid, block);
  CODE(hipModuleOccupancyMaxPotentialBlockSizeWithFlags(&grid, &block, f, 0, 512, 1));
  show_grid(grid, block);

  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, KERNEL(add), 64, 32768));
  if (is_radeon()) DIFFERS(count, 2, 4, "On a Radeon, ROCm counts the LDS of only one of a multiprocessor's two compute units");
  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, KERNEL(bounded), 256, 0));
  DIFFERS(count > 0, true, false, "ROCm counts blocks over the kernel's `__launch_bounds__`, which it then refuses to launch");
  CODE(hipOccupancyMaxPotentialBlockSize(&grid, &block, KERNEL(bounded), 0, 0));
  DIFFERS(block, 1024, 128, "ROCm counts blocks over the kernel's `__launch_bounds__`, which it then refuses to launch");

  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(nullptr, KERNEL(add), 64, 0));
  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, (const void *)nullptr, 64, 0));
  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessor(&count, KERNEL(add), 0, 0));
  CODE(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&count, KERNEL(add), 64, 0, 2));
  CODE(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&count, nullptr, 64, 0));
  CODE(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&count, f, 64, 0, 2));
  CODE(hipOccupancyMaxPotentialBlockSize(nullptr, &block, KERNEL(add), 0, 0));
  CODE(hipOccupancyMaxPotentialBlockSize(&grid, &block, (const void *)nullptr, 0, 0));
  CODE(hipModuleOccupancyMaxPotentialBlockSize(&grid, nullptr, f, 0, 0));
  CODE(hipModuleOccupancyMaxPotentialBlockSize(&grid, &block, nullptr, 0, 0));
  CODE(hipModuleOccupancyMaxPotentialBlockSizeWithFlags(&grid, &block, f, 0, 0, 2));
}

SECTION(limit_of_dynamic_lds) {
  Call call;
  auto set = [](int bytes) { return hipFuncSetAttribute(KERNEL(with_lds), hipFuncAttributeMaxDynamicSharedMemorySize, bytes); };
  auto launch = [&](size_t lds) { return hipLaunchKernel(KERNEL(with_lds), 1, 1, call.pointers, lds, nullptr); };
  hipFuncAttributes all;
  DIFFERS_IN(6, set(61441), hipSuccess, hipErrorInvalidValue,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  CODE(set(1000));
  CODE(hipFuncGetAttributes(&all, KERNEL(with_lds)));
  DIFFERS_IN(6, all.maxDynamicSharedSizeBytes, 61440, 1000,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  CODE(launch(1000));
  DIFFERS(launch(1004), hipSuccess, hipErrorInvalidValue,
          "A launch is held to the limit of dynamic LDS that its kernel was given, as in CUDA");
  CODE(hipFuncSetAttribute(KERNEL(add), hipFuncAttributePreferredSharedMemoryCarveout, 100));
  DIFFERS_IN(6, hipFuncSetAttribute(KERNEL(add), hipFuncAttributePreferredSharedMemoryCarveout, 101), hipSuccess, hipErrorInvalidValue,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  DIFFERS_IN(6, hipFuncSetAttribute(KERNEL(add), hipFuncAttribute(99), 0), hipSuccess, hipErrorInvalidValue,
             "ROCm 6.3 ignores the arguments of the calls that set a kernel's attributes");
  CODE(hipDeviceSynchronize());
}
