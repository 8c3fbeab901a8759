"""Heat spreading over a plate with a cold rim, solved implicitly by conjugate gradients.

jitprof run examples/heat.py
"""

import numpy as np
from numba import njit

SIZE = 90
STEPS = 8000
DIFFUSION = 4.0


@njit
def apply_operator(field, out):
    """The matrix of one backward Euler step, times `field`."""
    u = field.reshape(SIZE, SIZE)
    result = out.reshape(SIZE, SIZE)
    for i in range(1, SIZE - 1):
        for j in range(1, SIZE - 1):
            neighbours = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            result[i, j] = u[i, j] + DIFFUSION * (4 * u[i, j] - neighbours)


@njit
def solve(target):
    """The field that `apply_operator` turns into `target`."""
    field = np.zeros(target.size)
    image = np.zeros(target.size)
    residual = target.copy()
    direction = target.copy()
    error = np.dot(residual, residual)
    tolerance = 1e-24 * error
    while error > tolerance:
        apply_operator(direction, image)
        stride = error / np.dot(direction, image)
        for k in range(field.size):
            field[k] += stride * direction[k]
            residual[k] -= stride * image[k]
        previous_error, error = error, np.dot(residual, residual)
        for k in range(field.size):
            direction[k] = residual[k] + error / previous_error * direction[k]
    return field


@njit
def simulate(field, source, steps):
    for _ in range(steps):
        field = solve(field + source)
    return field


def main():
    source = np.zeros((SIZE, SIZE))
    source[20:30, 20:30] = 1.0
    field = simulate(np.zeros(SIZE * SIZE), source.ravel(), STEPS)
    print(f"hottest point after {STEPS} steps: {field.max():.2f}")


if __name__ == "__main__":
    main()
