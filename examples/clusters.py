"""Finding each point's nearest centre, as k-means does. docs/numba.md makes it fast."""

import time

import numpy as np
from numba import njit


@njit
def assign(points, centres, labels):
    for i in range(len(points)):
        nearest = np.inf
        for k in range(len(centres)):
            distance = np.sum((points[i] - centres[k]) ** 2)
            if distance < nearest:
                nearest, labels[i] = distance, k


def main():
    points = np.random.default_rng(1).random((20_000, 32))
    centres, labels = points[:100].copy(), np.zeros(len(points), np.int64)
    assign(points[:1], centres, labels)
    began = time.perf_counter()
    for _ in range(10):
        assign(points, centres, labels)
    print(f"{time.perf_counter() - began:.2f} s; the labels sum to {labels.sum()}")


if __name__ == "__main__":
    main()
