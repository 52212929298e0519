// The second file of host.hip.
#include <hip/hip_runtime.h>

__device__ int defined_elsewhere = 1;
__device__ __noinline__ int triple(int value) { return 3 * value; }
