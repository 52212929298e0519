"""Has tinygrad's KFD back end launch the kernels of a code object, as one of its graphs would.

It prints each buffer's 32-bit words as JSON. Hidden arguments are zero.
"""

import argparse
import json
import struct
from pathlib import Path
from typing import Any

from tinygrad import Device
from tinygrad.device import BufferSpec, TinyELF
from tinygrad.runtime.ops_amd import AMDProgram
from tinygrad.runtime.support.elf import elf_loader

SCALARS = {"u32": "<I", "u64": "<Q"}


def with_first(code: bytes, kernel: str) -> bytes:
    """Puts a kernel's descriptor at the start of `.rodata`, the only place where tinygrad looks."""
    sections = {section.name: section for section in elf_loader(code)[1]}
    names, data = sections[".dynstr"].content, sections[".rodata"].header
    for name, address in struct.iter_unpack("<I4xQ8x", sections[".dynsym"].content):
        if names[name:].startswith(f"{kernel}.kd\0".encode()):
            distance = address - data.sh_addr
            descriptor = bytearray(code[data.sh_offset + distance :][:64])
            struct.pack_into("<q", descriptor, 16, struct.unpack_from("<q", descriptor, 16)[0] + distance)
            return code[: data.sh_offset] + bytes(descriptor) + code[data.sh_offset + 64 :]
    raise SystemExit(f"the code object has no kernel {kernel}")


def packed(device: Any, buffers: dict[str, tuple[Any, int]], arguments: list[str]) -> bytes:
    result = b""
    for argument in arguments:
        kind, _, number = argument.partition("=")
        name, _, size = argument.partition(":")
        if size:
            buffers[name] = device.allocator.alloc(int(size), BufferSpec()), int(size)
            device.allocator._copyin(buffers[name][0], memoryview(bytearray(int(size))))
        value = struct.pack(SCALARS[kind], int(number, 0)) if number else struct.pack("<Q", buffers[name][0].va_addr)
        result += bytes(-len(result) % len(value)) + value
    return result


def triple(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("code", type=Path)
    parser.add_argument(
        "--launch", action="append", required=True, help="'KERNEL X,Y,Z X,Y,Z ARG...', of NAME:BYTES, NAME, u32=N and u64=N"
    )
    parser.add_argument("--repeat", type=int, default=1, help="how often the graph holds the launches")
    parser.add_argument("--replays", type=int, default=1)
    options = parser.parse_args()

    device: Any = Device["AMD"]
    buffers: dict[str, tuple[Any, int]] = {}
    launches = []
    for kernel, groups, block, *arguments in map(str.split, options.launch):
        code = with_first(options.code.read_bytes(), kernel)
        program = AMDProgram(device, TinyELF(code, kernel, device.renderer.target, ()))
        values = packed(device, buffers, arguments).ljust(program.kernargs_alloc_size, b"\0")
        memory = device.allocator.alloc(max(len(values), 8), BufferSpec(cpu_access=True))
        memory.cpu_view().view(size=len(values), fmt="B")[:] = values
        launches.append((program, program.fill_kernargs((), kernargs=memory), triple(groups), triple(block)))

    done = device.new_signal()
    queue = device.hw_compute_queue_t().memory_barrier()
    for launch in launches * options.repeat:
        queue.exec(*launch)
    queue.signal(done, 1).bind(device)
    device.synchronize()
    for _ in range(options.replays):
        done.value = 0
        queue.submit(device)
        done.wait(1)

    words = {}
    for name, (memory, size) in buffers.items():
        device.allocator._copyout(contents := memoryview(bytearray(size)), memory)
        words[name] = contents.cast("I").tolist()
    print(json.dumps(words))


main()
