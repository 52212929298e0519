"""What the Python clients share."""

import math
from collections.abc import Sequence
from pathlib import Path


def expect_close(what: str, got: Sequence[float], wanted: Sequence[float], tolerance: float = 1e-5) -> None:
    for index, (a, b) in enumerate(zip(got, wanted, strict=True)):
        if not math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance):
            raise SystemExit(f"FAILED: {what}[{index}] is {a}, not {b}")


def quarters(count: int, seed: int) -> list[float]:
    """Numbers from -2 to 2, whose products and sums are exact even in half precision's inputs."""
    return [((i * i * 7 + i * seed) % 17 - 8) / 4 for i in range(count)]


def product(a: Sequence[float], b: Sequence[float], side: int) -> list[float]:
    cells = range(side)
    return [sum(a[i * side + k] * b[k * side + j] for k in cells) for i in cells for j in cells]


def softmax(values: Sequence[float], width: int) -> list[float]:
    powers = [math.exp(value) for value in values]
    totals = [sum(powers[start : start + width]) for start in range(0, len(powers), width)]
    return [power / totals[index // width] for index, power in enumerate(powers)]


def finish(what: str) -> None:
    """Prints the line from which the test harness reads which runtime did the work."""
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    print(f"ok: {what}" + "".join(f", on {path}" for path in sorted(mapped) if "libamdhip64" in path))
