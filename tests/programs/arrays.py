"""Passes NumPy's arrays through `barehip launch`. The arguments are the launcher and kernels/signatures.bundle."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np


def copy(source: str, target: str, size: int) -> subprocess.CompletedProcess[str]:
    command = [sys.argv[1], "launch", "--sim", "gfx90a", sys.argv[2], "copy_bytes"]
    command += ["--grid", str(size), source, target]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def save(array: Any, version: tuple[int, int] = (1, 0)) -> None:
    with Path("in.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)


def main() -> None:
    types = ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64", "c64", "c128"]
    for index, name in enumerate(types):
        dtype = np.dtype("?" if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
        shape = [(6,), (2, 3), (1, 3, 2)][index % 3]
        array = np.arange(6).astype(dtype).reshape(shape)
        save(array, (1 + index // 3 % 3, 0))
        target = f"out:{name}:{'x'.join(map(str, shape))}:out.npy"
        done = copy("in:in.npy", target, array.nbytes)
        assert done.returncode == 0, done
        result = np.load("out.npy")
        assert result.dtype == dtype and np.array_equal(result, array), name

    save(np.array(2.5))
    np.save("scalar.npy", np.array(0.0))
    assert copy("in:in.npy", "inout:scalar.npy", 8).returncode == 0
    assert np.load("scalar.npy").shape == () and np.load("scalar.npy") == 2.5

    refused: list[tuple[Any, str]] = [
        (np.ones((2, 3)).T, "Fortran"),
        (np.ones(2, ">f4"), "big-endian"),
        (np.array(["text"]), "not numbers"),
        (np.array([None]), "not numbers"),
        (np.zeros(2, [("a", "f4"), ("b", "i2", (2,))]), "a structure"),
    ]
    for array, cause in refused:
        save(array)
        done = copy("in:in.npy", "zeros:u8:1", 1)
        assert done.returncode == 1 and cause in done.stderr, done
    print("ok")


main()
