// Cooperative launches on one device and on two, with each version's device library.
// oracle: also HIP 5
#include "oracle.h"

#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr int ROUNDS = 3;

// Each work-item takes its opposite's value, which is only right if all wait for each other.
template <class Group> __device__ void swap_rounds(Group group, unsigned *values) {
  unsigned rank = group.thread_rank(), size = group.size();
  for (int round = 0; round < ROUNDS; round++) {
    unsigned taken = values[size - 1 - rank];
    group.sync();
    values[rank] = taken * 3 + rank;
    group.sync();
  }
}

__global__ void count_up(unsigned *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void in_grid(unsigned *values) { swap_rounds(cg::this_grid(), values); }
__global__ void in_multi_grid(unsigned *values) { swap_rounds(cg::this_multi_grid(), values); }
__global__ void describe(unsigned *out) {
  auto all = cg::this_multi_grid();
  if (cg::this_grid().thread_rank() == 0)
    out[all.grid_rank()] = all.is_valid() + 10 * all.num_grids() + 100 * all.thread_rank() + 100000 * all.size();
}
__global__ void is_valid(unsigned *out) { *out = cg::this_grid().is_valid(); }

struct Values {
  unsigned *at;
  void *pointers[1] = {&at};

  Values() {
    hipHostMalloc(&at, 4096, hipHostMallocCoherent);
    reset();
  }
  void reset() {
    for (unsigned i = 0; i < 1024; i++) at[i] = i;
  }
  bool are_swapped(unsigned size) {
    std::vector<unsigned> old(size), now(size);
    for (unsigned i = 0; i < size; i++) now[i] = i;
    for (int round = 0; round < ROUNDS; round++) {
      old = now;
      for (unsigned i = 0; i < size; i++) now[i] = old[size - 1 - i] * 3 + i;
    }
    bool same = !memcmp(at, now.data(), 4 * size);
    reset();
    return same;
  }
};

void on_two_devices(hipLaunchParams *list, void (*kernel)(unsigned *), Values &values) {
  for (int rank : {0, 1}) {
    // ROCm 7.2 takes them only in the order of the devices.
    hipSetDevice(IS_HIP_7 ? rank : 1 - rank);
    list[rank] = {(void *)kernel, dim3(3), dim3(32), values.pointers, 0, nullptr};
    hipStreamCreate(&list[rank].stream);
  }
}

SECTION(one_device) {
  Values values;
  hipStream_t stream;
  hipStreamCreate(&stream);
  // In device memory, between other work of its stream.
  unsigned *on_device;
  void *pointers[] = {&on_device};
  hipMalloc(&on_device, 4096);
  for (unsigned blocks : {5, 1, 8}) {
    count_up<<<blocks, 96, 0, stream>>>(on_device);
    CODE(hipLaunchCooperativeKernel((void *)in_grid, blocks, 96, pointers, 0, stream));
    CODE(hipMemcpyAsync(values.at, on_device, 4096, hipMemcpyDeviceToHost, stream));
    CODE(hipStreamSynchronize(stream));
    VALUE(values.are_swapped(blocks * 96));
  }
  CODE(hipLaunchCooperativeKernel((void *)is_valid, 1, 1, values.pointers, 0, nullptr));
  CODE(hipDeviceSynchronize());
  VALUE(*values.at);
  is_valid<<<1, 1>>>(values.at);
  CODE(hipDeviceSynchronize());
  VALUE(*values.at);
}

SECTION(two_devices) {
  Values values;
  hipLaunchParams list[2];
  on_two_devices(list, in_multi_grid, values);
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, 0));
  VALUE(values.are_swapped(192));
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, hipCooperativeLaunchMultiDeviceNoPostSync));
  for (auto &launch : list) CODE(hipStreamSynchronize(launch.stream));
  VALUE(values.are_swapped(192));
  // ROCm takes this flag for any-order, so the kernel overtakes the setting of its barrier.
  AMD_CRASHES(hipLaunchCooperativeKernelMultiDevice(list, 2, hipCooperativeLaunchMultiDeviceNoPreSync), hipSuccess);
  VALUE(on_amd() || values.are_swapped(192));
  list[0].func = list[1].func = (void *)describe;
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, 0));
  VALUE(values.at[0]);
  VALUE(values.at[1]);
  std::swap(list[0], list[1]);
  DIFFERS_IN(7, hipLaunchCooperativeKernelMultiDevice(list, 2, 0), hipErrorInvalidHandle, hipSuccess,
             "Launches on several devices may come in any order and differ in shape, as before HIP 7");
}

#if HIP_VERSION_MAJOR >= 6
SECTION(refusals) {
  Values values;
  auto launch = [&](dim3 grid, dim3 block, unsigned lds = 0, hipStream_t stream = nullptr) {
    return hipLaunchCooperativeKernel((void *)is_valid, grid, block, values.pointers, lds, stream);
  };
  int units;
  hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0);
  CODE(launch(units, 1, 65536));
  if (!is_radeon()) CODE(launch(units + 1, 1, 65536));
  else DIFFERS(launch(units + 1, 1, 65536), hipErrorCooperativeLaunchTooLarge, hipSuccess,
               "On a Radeon, ROCm counts the LDS of only one of a multiprocessor's two compute units");
  CODE(launch(2 * units + 1, 1, 65536));
  CODE(launch({2, unsigned(units) + 1}, 1024));
  CODE(launch(1, 1, 65537));
  CODE(launch(0, 1));
  CODE(launch(1, 0));
  CODE(launch(1, 1025));
  hipStream_t stale;
  hipStreamCreate(&stale), hipStreamDestroy(stale);
  DIFFERS_IN(7, launch(1, 1, 0, stale), hipErrorInvalidHandle, hipErrorInvalidValue, "An unknown stream is an invalid value here, as in HIP 7.15");
  CODE(hipLaunchCooperativeKernel((void *)nullptr, 1, 1, values.pointers, 0, nullptr));
  CODE(hipLaunchCooperativeKernel((void *)is_valid, 1, 1, nullptr, 0, nullptr));
  CODE(hipDeviceSynchronize());

  hipLaunchParams list[2];
  on_two_devices(list, is_valid, values);
  CODE(hipLaunchCooperativeKernelMultiDevice(nullptr, 2, 0));
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 0, 0));
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, 4));
  list[0].gridDim = list[1].gridDim = 100000;
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, 0));
  list[1].gridDim = 3;
  list[0] = list[1];
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 2, 0));
  list[0].stream = nullptr;
  CODE(hipLaunchCooperativeKernelMultiDevice(list, 1, 0));
}

SECTION(by_function_handle) {
  Values values;
  hipFunction_t f;
  hipGetFuncBySymbol(&f, (void *)in_grid);
  auto launch = [&](hipFunction_t f, unsigned grid, unsigned block, unsigned lds = 0) {
    return hipModuleLaunchCooperativeKernel(f, grid, 1, 1, block, 1, 1, lds, nullptr, values.pointers);
  };
  CODE(launch(f, 4, 64));
  CODE(hipDeviceSynchronize());
  VALUE(values.are_swapped(256));
  CODE(launch(f, 100000, 64));
  CODE(launch(f, 0, 64));
  CODE(launch(f, 1, 1025));
  CODE(launch(f, 1, 1, 65537));
  CODE(launch(nullptr, 1, 1));

  hipFunctionLaunchParams list[2];
  for (int device : {0, 1}) {
    hipSetDevice(device);
    list[device] = {nullptr, 2, 1, 1, 16, 2, 1, 0, nullptr, values.pointers};
    hipGetFuncBySymbol(&list[device].function, (void *)in_multi_grid);
    hipStreamCreate(&list[device].hStream);
  }
  CODE(hipModuleLaunchCooperativeKernelMultiDevice(list, 2, 0));
  VALUE(values.are_swapped(128));
  CODE(hipModuleLaunchCooperativeKernelMultiDevice(nullptr, 2, 0));
  CODE(hipModuleLaunchCooperativeKernelMultiDevice(list, 2, 4));
  list[0].function = nullptr;
  CODE(hipModuleLaunchCooperativeKernelMultiDevice(list, 2, 0));
}
#endif
