"""Trains the network of examples/burn with gradients worked out by hand, and prints the loss before each step."""

import numpy as np

SAMPLES, INPUTS, HIDDEN, STEPS, LEARNING_RATE = 32, 4, 16, 20, 0.1


def scattered(rows: int, columns: int) -> np.ndarray:
    return np.sin(np.arange(rows * columns) ** 2 + rows).reshape(rows, columns) / 2


def main() -> None:
    inputs = scattered(SAMPLES, INPUTS)
    targets = np.sin(inputs.sum(axis=1, keepdims=True))
    w1, b1, w2, b2 = scattered(INPUTS, HIDDEN), np.zeros(HIDDEN), scattered(HIDDEN, 1), np.zeros(1)
    for _ in range(STEPS):
        hidden = np.tanh(inputs @ w1 + b1)
        errors = hidden @ w2 + b2 - targets
        print(np.mean(errors**2))
        at_output = 2 * errors / SAMPLES
        at_hidden = at_output @ w2.T * (1 - hidden**2)
        w2 -= LEARNING_RATE * hidden.T @ at_output
        b2 -= LEARNING_RATE * at_output.sum(axis=0)
        w1 -= LEARNING_RATE * inputs.T @ at_hidden
        b1 -= LEARNING_RATE * at_hidden.sum(axis=0)


main()
