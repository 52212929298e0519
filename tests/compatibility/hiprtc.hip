// Compiles a template for the GPU that is present, then loads and launches it.
#include "../clients/check.h"

#include <hip/hiprtc.h>

#include <string>

#define RTC(call) EXPECT((call) == HIPRTC_SUCCESS)

int main() {
  const char *source = "template <int N> __global__ void wave(float *y) { y[threadIdx.x] = N * sinf(threadIdx.x); }";
  hiprtcProgram program;
  RTC(hiprtcCreateProgram(&program, source, "wave.hip", 0, nullptr, nullptr));
  RTC(hiprtcAddNameExpression(program, "wave<3>"));
  RTC(hiprtcCompileProgram(program, 0, nullptr));
  const char *name;
  size_t size;
  RTC(hiprtcGetLoweredName(program, "wave<3>", &name));
  RTC(hiprtcGetCodeSize(program, &size));
  std::vector<char> code(size);
  RTC(hiprtcGetCode(program, code.data()));

  hipModule_t module;
  hipFunction_t function;
  CHECK(hipModuleLoadData(&module, code.data()));
  CHECK(hipModuleGetFunction(&function, module, name));
  RTC(hiprtcDestroyProgram(&program));
  DeviceArray<float> y(100);
  float *address = y;
  void *arguments[] = {&address};
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 100, 1, 1, 0, nullptr, arguments, nullptr));
  expect_close("y", y.read(), tabulate<float>(100, [](size_t i) { return 3 * std::sin(i); }), 1e-6);

  RTC(hiprtcCreateProgram(&program, "not a program", "bad.hip", 0, nullptr, nullptr));
  EXPECT(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_ERROR_COMPILATION);
  RTC(hiprtcGetProgramLogSize(program, &size));
  std::string log(size, 0);
  RTC(hiprtcGetProgramLog(program, log.data()));
  EXPECT(log.find("error") != log.npos);
  return pass("hipRTC");
}
