"""Prints when tinygrad's first kernel has finished, in seconds since 1970, and its launches a second after that."""

import statistics
import time

from tinygrad import Device, GlobalCounters, Tensor, TinyJit

BATCH = 50


def chain(values: Tensor) -> Tensor:
    for _ in range(BATCH):
        values = (values + 1).contiguous().realize()
    return values


def main() -> None:
    device = Device[Device.DEFAULT]
    values = (Tensor.empty(1024) + 1).contiguous().realize()
    device.synchronize()
    ready = time.time()

    replay = TinyJit(chain)
    rates = []
    for _ in range(101):
        kernels, start = GlobalCounters.kernel_count, time.perf_counter()
        replay(values)
        device.synchronize()
        rates.append((GlobalCounters.kernel_count - kernels) / (time.perf_counter() - start))
    print(ready, statistics.median(rates))


main()
