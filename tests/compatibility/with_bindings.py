"""AMD's Python bindings: memory, a stream, a module launch and a graph."""

import ctypes
from array import array
from typing import Any

from check import expect_close, finish, quarters
from rocm.bindings import hip, hiprtc

COUNT = 256
SOURCE = b'extern "C" __global__ void scale(float *x, float by) { x[threadIdx.x] *= by; }'


def checked(result: tuple[Any, ...]) -> Any:
    if int(result[0]) != 0:
        raise SystemExit(f"FAILED: {result[0]!r}")
    return result[1] if len(result) > 1 else None


def compile_kernel() -> Any:
    program = checked(hiprtc.hiprtcCreateProgram(SOURCE, b"scale", 0, [], []))
    checked(hiprtc.hiprtcCompileProgram(program, 1, [b"--offload-arch=gfx90a"]))
    code = bytearray(checked(hiprtc.hiprtcGetCodeSize(program)))
    checked(hiprtc.hiprtcGetCode(program, code))
    return checked(hip.hipModuleGetFunction(checked(hip.hipModuleLoadData(code)), b"scale"))


def main() -> None:
    kernel, stream = compile_kernel(), checked(hip.hipStreamCreate())
    values = quarters(COUNT, 1)
    host, size = array("f", values), 4 * COUNT
    device = checked(hip.hipMalloc(size))

    def double() -> None:
        arguments = (device, ctypes.c_float(2))
        checked(hip.hipModuleLaunchKernel(kernel, 1, 1, 1, COUNT, 1, 1, 0, stream, None, arguments))

    def expect_scaled(factor: int) -> None:
        checked(hip.hipMemcpyAsync(host, device, size, hip.hipMemcpyKind.hipMemcpyDeviceToHost, stream))
        checked(hip.hipStreamSynchronize(stream))
        expect_close("x", host, [factor * value for value in values])

    checked(hip.hipMemcpyAsync(device, host, size, hip.hipMemcpyKind.hipMemcpyHostToDevice, stream))
    double()
    expect_scaled(2)

    checked(hip.hipStreamBeginCapture(stream, hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal))
    double()
    graph = checked(hip.hipStreamEndCapture(stream))
    expect_scaled(2)
    executable = checked(hip.hipGraphInstantiateWithFlags(graph, 0))
    for _ in range(3):
        checked(hip.hipGraphLaunch(executable, stream))
    expect_scaled(16)

    checked(hip.hipGraphExecDestroy(executable))
    checked(hip.hipGraphDestroy(graph))
    checked(hip.hipStreamDestroy(stream))
    checked(hip.hipFree(device))
    finish("AMD's bindings")


main()
