// The names of errors, and the thread's last error.
// oracle: also HIP 5
#include <thread>

#include "oracle.h"

SECTION(names) {
  for (int code : {0, 1, 2, 10, 400, 801, 999, 1052}) {
    VALUE(hipGetErrorName(hipError_t(code)));
    VALUE(hipGetErrorString(hipError_t(code)));
  }
}

SECTION(last_error) {
  int device;
  CODE(hipSetDevice(99));
  CODE(hipPeekAtLastError());
  CODE(hipPeekAtLastError());
  CODE(hipGetLastError());
  CODE(hipGetLastError());

  CODE(hipSetDevice(99));
  CODE(hipGetDevice(&device));
  CODE(hipGetLastError());

  CODE(hipSetDevice(99));
  std::thread([] { CODE(hipGetLastError()); }).join();
  CODE(hipGetLastError());
}
