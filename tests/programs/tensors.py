"""Tensor operations in tinygrad, each checked against plain Python."""

import math
from itertools import chain

from tinygrad import Device, Tensor, TinyJit

SIZE = 32

Matrix = list[list[float]]


def matrix(seed: int) -> Matrix:
    return [[(row * seed + column * 3) % 7 - 3.0 for column in range(SIZE)] for row in range(SIZE)]


def product(left: Matrix, right: Matrix) -> Matrix:
    return [[sum(a * b for a, b in zip(row, column, strict=True)) for column in zip(*right, strict=True)] for row in left]


def softmax(row: list[float]) -> list[float]:
    total = sum(map(math.exp, row))
    return [math.exp(value) / total for value in row]


def check(name: str, got: Tensor, wanted: Matrix) -> None:
    values = got.flatten().tolist()
    assert isinstance(values, list)
    for value, expected in zip(values, chain(*wanted), strict=True):
        assert math.isclose(value, expected, rel_tol=1e-4), (name, value, expected)


def replays() -> None:
    """From its second call on, the JIT runs a graph, in which it patches the input's address."""

    @TinyJit
    def step(x: Tensor, w: Tensor) -> Tensor:
        return ((x @ w).contiguous().relu() @ w).contiguous().sum(axis=1).realize()

    right = matrix(5)
    weights = Tensor(right).realize()
    for seed in range(1, 6):
        hidden = [[max(x, 0) for x in row] for row in product(matrix(seed), right)]
        check("replay", step(Tensor(matrix(seed)).realize(), weights), [[sum(row) for row in product(hidden, right)]])


def main() -> None:
    left, right = matrix(2), matrix(5)
    a, b = Tensor(left), Tensor(right)
    check("rectified", (a * 2 + 1).relu(), [[max(2 * x + 1, 0) for x in row] for row in left])
    check("product", a @ b, product(left, right))
    check("half product", (a.half() @ b.half()).float(), product(left, right))
    check("sum of squares", (a * a).sum(), [[sum(x * x for row in left for x in row)]])
    check("softmax", a.softmax(), [softmax(row) for row in left])
    replays()
    print("ok:", Device.DEFAULT)


main()
