"""Triton's AMD back end, without PyTorch: a vector sum, a fused softmax, and a matrix product that uses MFMA."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl
from check import expect_close, finish, product, quarters, softmax
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

hip = ctypes.CDLL("libamdhip64.so")
DEFAULT_DIRECTION = 4


class Driver(HIPDriver):
    """Answers the two questions that Triton would put to PyTorch."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def checked(code: int) -> None:
    if code != 0:
        raise SystemExit(f"FAILED: HIP error {code}")


class Buffer:
    """What Triton needs of a tensor."""

    def __init__(self, values: Sequence[float], dtype: Any = tl.float32) -> None:
        self.dtype, self.address = dtype, ctypes.c_void_p()
        self.layout = struct.Struct(f"{len(values)}{'e' if dtype == tl.float16 else 'f'}")
        self.size = ctypes.c_size_t(self.layout.size)
        checked(hip.hipMalloc(ctypes.byref(self.address), self.size))
        checked(hip.hipMemcpy(self.address, self.layout.pack(*values), self.size, DEFAULT_DIRECTION))

    def data_ptr(self) -> int | None:
        return self.address.value

    def read(self) -> Sequence[float]:
        host = ctypes.create_string_buffer(self.layout.size)
        checked(hip.hipMemcpy(host, self.address, self.size, DEFAULT_DIRECTION))
        return self.layout.unpack(host.raw)


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit
def row_softmax(x: tl.tensor, out: tl.tensor, width: tl.tensor, block: tl.constexpr) -> None:
    column = tl.arange(0, block)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), column < width)


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor, out: tl.tensor, side: tl.constexpr, tile: tl.constexpr) -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, side, tile):
        k = start + tl.arange(0, tile)
        total += tl.dot(tl.load(a + rows * side + k[None, :]), tl.load(b + k[:, None] * side + columns))
    tl.store(out + rows * side + columns, total)


def main() -> None:
    triton.runtime.driver.set_active(Driver())
    a, b, zeros = quarters(4096, 1), quarters(4096, 5), [0.0] * 4096

    out = Buffer(zeros)
    add[(4,)](Buffer(a), Buffer(b), out, 4000, 1024)
    expect_close("sum", out.read(), [p + q for p, q in zip(a[:4000], b, strict=False)] + zeros[4000:])

    row_softmax[(8,)](Buffer(a), out, 500, 512)
    expect_close("softmax", out.read()[:4000], softmax(a[:4000], 500), 1e-6)

    kernel = multiply[(2, 2)](Buffer(a, tl.float16), Buffer(b, tl.float16), out, 64, 32)
    if "v_mfma" not in kernel.asm["amdgcn"]:
        raise SystemExit("FAILED: the product does not use MFMA")
    expect_close("product", out.read(), product(a, b, 64))
    finish("Triton")


main()
