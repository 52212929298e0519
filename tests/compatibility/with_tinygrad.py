"""tinygrad's HIP back end: tensor operations, and a network that learns exclusive or."""

from itertools import accumulate

from check import expect_close, finish, product, quarters, softmax
from tinygrad import Context, Device, Tensor, nn

SIDE = 32


def operations() -> None:
    a, b = quarters(SIDE * SIDE, 1), quarters(SIDE * SIDE, 5)
    x, y = (Tensor(values).reshape(SIDE, SIDE) for values in (a, b))
    for what, tensor, wanted in [
        ("relu", (x * y + 1).relu(), [max(p * q + 1, 0) for p, q in zip(a, b, strict=True)]),
        ("product", x @ y, product(a, b, SIDE)),
        ("softmax", x.softmax(), softmax(a, SIDE)),
        ("transpose", x.T.contiguous(), [a[i % SIDE * SIDE + i // SIDE] for i in range(len(a))]),
        ("running sum", x[0].cumsum(), list(accumulate(a[:SIDE]))),
    ]:
        expect_close(what, tensor.flatten().tolist(), wanted)


def losses(device: str) -> list[float]:
    inputs = Tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], device=device)
    targets = Tensor([[0.0], [1.0], [1.0], [0.0]], device=device)
    weights = [
        Tensor([value / 3 for value in quarters(rows * columns, seed)], device=device).reshape(rows, columns).clone()
        for rows, columns, seed in [(2, 8, 2), (1, 8, 3), (8, 1, 4)]
    ]
    optimiser = nn.optim.Adam(weights, lr=0.1)
    history = []
    with Context(TRAINING=1):
        for _ in range(40):
            optimiser.zero_grad()
            loss = ((inputs @ weights[0] + weights[1]).tanh() @ weights[2] - targets).square().mean().backward()
            loss.realize(*optimiser.schedule_step())
            history.append(loss.item())
    return history


def main() -> None:
    if Device.DEFAULT != "HIP":
        raise SystemExit(f"FAILED: the device is {Device.DEFAULT}")
    operations()
    history = losses("HIP")
    if not history[-1] < history[0] / 10:
        raise SystemExit(f"FAILED: the loss did not fall: {history}")
    expect_close("loss", history, losses("CPU"), 1e-3)
    finish("tinygrad")


main()
