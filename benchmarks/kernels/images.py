"""Filters and transforms of images."""

import math

import numpy as np
from numba import float32, int32, njit, void

from kernels import Case


@njit
def blend(foreground, background, out):
    height, width = out.shape
    for x in range(width):
        for y in range(height):
            out[y, x] = (3 * foreground[y, x] + background[y, x]) >> 2


@njit
def blend_fixed(foreground, background, out):
    height, width = out.shape
    for y in range(height):
        for x in range(width):
            out[y, x] = (3 * foreground[y, x] + background[y, x]) >> 2


@njit
def max_projection(volume):
    depth, height, width = volume.shape
    projection = np.empty((height, width), volume.dtype)
    for row in range(height):
        for col in range(width):
            brightest = volume[0, row, col]
            for z in range(depth):
                brightest = max(brightest, volume[z, row, col])
            projection[row, col] = brightest
    return projection


@njit
def max_projection_fixed(volume):
    depth, height, width = volume.shape
    projection = volume[0].copy()
    for z in range(depth):
        for row in range(height):
            for col in range(width):
                projection[row, col] = max(projection[row, col], volume[z, row, col])
    return projection


@njit(void(int32[:, :], int32[:, :], int32, int32[:, :]))
def motion_mask(frame, previous, level, mask):
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            change = max(frame[y, x], previous[y, x]) - min(frame[y, x], previous[y, x])
            mask[y, x] = 255 if change > level else 0


@njit
def dilate_rows(image, radius):
    height, width = image.shape
    out = np.zeros_like(image)
    for y in range(height):
        for dx in range(-radius, radius + 1):
            for x in range(radius, width - radius):
                out[y, x] = max(out[y, x], image[y, x + dx])
    return out


@njit
def dilate_rows_fixed(image, radius):
    height, width = image.shape
    out = np.zeros_like(image)
    for y in range(height):
        target = out[y, radius : width - radius]
        for dx in range(-radius, radius + 1):
            source = image[y, radius + dx :]
            for x in range(target.size):
                target[x] = max(target[x], source[x])
    return out


@njit
def _block_difference(image, block, top, left):
    total = 0
    for r in range(block.shape[0]):
        for c in range(block.shape[1]):
            total += abs(image[top + r, left + c] - block[r, c])
    return total


@njit
def match_block(image, block, corners):
    costs = np.empty(len(corners), np.int64)
    for k in range(len(corners)):
        costs[k] = _block_difference(image, block, corners[k, 0], corners[k, 1])
    return costs


@njit
def match_block_fixed(image, block, corners):
    costs = np.empty(len(corners), np.int64)
    for k in range(len(corners)):
        top, left = corners[k, 0], corners[k, 1]
        total = 0
        for r in range(block.shape[0]):
            row = image[top + r, left:]
            for c in range(block.shape[1]):
                total += abs(row[c] - block[r, c])
        costs[k] = total
    return costs


@njit
def flat_field(frames, dark, flat):
    stacked = np.zeros_like(flat)
    for f in range(frames.shape[0]):
        for y in range(flat.shape[0]):
            for x in range(flat.shape[1]):
                stacked[y, x] += (frames[f, y, x] - dark[y, x]) / flat[y, x]
    return stacked


@njit
def gamma_correct(image, gamma, out):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = int(255.0 * math.pow(image[y, x] / 255.0, gamma) + 0.5)


@njit
def gamma_correct_fixed(image, gamma, out):
    table = np.empty(256, np.uint8)
    for level in range(256):
        table[level] = int(255.0 * math.pow(level / 255.0, gamma) + 0.5)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = table[image[y, x]]


@njit
def invert_colours(image, out):
    height, width, channels = image.shape
    for y in range(height):
        for x in range(width):
            for c in range(channels):
                out[y, x, c] = 255 - image[y, x, c]


@njit
def invert_colours_fixed(image, out):
    source, target = image.reshape(-1), out.reshape(-1)
    for i in range(source.size):
        target[i] = 255 - source[i]


@njit
def clip_levels(source, target, low, high):
    for i in range(source.size):
        target[i] = min(max(source[i], low), high)


@njit
def clip_levels_fixed(source, target, low, high):
    if source.ctypes.data == target.ctypes.data:
        for i in range(source.size):
            target[i] = min(max(target[i], low), high)
    else:
        clip_levels(source, target, low, high)


@njit
def local_range(image):
    height, width = image.shape
    out = np.zeros((height - 2, width - 2), image.dtype)
    for y in range(height - 2):
        for x in range(width - 2):
            window = np.empty(3, image.dtype)
            window[0] = image[y, x + 1]
            window[1] = image[y + 1, x + 1]
            window[2] = image[y + 2, x + 1]
            out[y, x] = _spread(window)
    return out


@njit
def _spread(window):
    return max(window[0], window[1], window[2]) - min(window[0], window[1], window[2])


@njit
def local_range_fixed(image):
    height, width = image.shape
    out = np.zeros((height - 2, width - 2), image.dtype)
    window = np.empty(3, image.dtype)
    for y in range(height - 2):
        for x in range(width - 2):
            window[0] = image[y, x + 1]
            window[1] = image[y + 1, x + 1]
            window[2] = image[y + 2, x + 1]
            out[y, x] = _spread(window)
    return out


@njit(boundscheck=True)
def stack_unsaturated(frames, dark, saturation):
    n_frames, height, width = frames.shape
    total = np.zeros((height, width), frames.dtype)
    for f in range(n_frames):
        for y in range(height):
            for x in range(width):
                value = np.float32(0)
                if frames[f, y, x] < saturation:
                    value = frames[f, y, x] - dark[y, x]
                total[y, x] += value
    return total


@njit
def apply_palette(indexed, palette, out):
    for y in range(indexed.shape[0]):
        for x in range(indexed.shape[1]):
            out[y, x] = palette[indexed[y, x]]


@njit(void(float32[:, ::1], float32[::1], int32[:, ::1]))
def count_levels_below(image, levels, out):
    for y in range(image.shape[0]):
        out[y] = 0
        for level in levels:
            for x in range(image.shape[1]):
                out[y, x] += image[y, x] > level


@njit
def hamming_distances(descriptors, queries):
    distances = np.empty((len(queries), len(descriptors)), np.int64)
    for q in range(len(queries)):
        for d in range(len(descriptors)):
            differing = 0
            for k in range(descriptors.shape[1]):
                differing += descriptors[d, k] != queries[q, k]
            distances[q, d] = differing
    return distances


def _pixels(count, *shape, dtype=np.uint8):
    rng = np.random.default_rng(8)
    return tuple(rng.integers(1, 256, shape, np.uint8).astype(dtype) for _ in range(count))


def _blocks():
    corners = np.random.default_rng(9).integers(0, 100, (500, 2))
    return *_pixels(1, 200, 400, dtype=np.int32), *_pixels(1, 32, 256, dtype=np.int32), corners


def _in_place():
    (pixels,) = _pixels(1, 4_000_000)
    return pixels, pixels, np.uint8(16), np.uint8(235)


CASES = [
    Case(blend, lambda: _pixels(3, 1080, 1920), "strided_access", blend_fixed, has_rewrite=True),
    Case(
        max_projection,
        lambda: _pixels(1, 48, 128, 256, dtype=np.uint16),
        "strided_access",
        max_projection_fixed,
        has_rewrite=True,
    ),
    Case(
        motion_mask,
        lambda: (*_pixels(2, 960, 1280, dtype=np.int32), 20, np.zeros((960, 1280), np.int32)),
        "noncontiguous",
        njit(void(int32[:, ::1], int32[:, ::1], int32, int32[:, ::1]))(motion_mask.py_func),
        has_rewrite=True,
    ),
    Case(
        dilate_rows,
        lambda: (*_pixels(1, 480, 1024), 3),
        "wraparound",
        dilate_rows_fixed,
        has_rewrite=True,
    ),
    Case(match_block, _blocks, "wraparound", match_block_fixed, has_rewrite=True),
    Case(
        flat_field,
        lambda: (
            *_pixels(1, 100, 64, 256, dtype=np.float32),
            *_pixels(2, 64, 256, dtype=np.float32),
        ),
        "division_check",
        njit(error_model="numpy")(flat_field.py_func),
        has_rewrite=True,
    ),
    Case(
        gamma_correct,
        lambda: (*_pixels(1, 480, 640), 0.45, *_pixels(1, 480, 640)),
        "math_call",
        gamma_correct_fixed,
    ),
    Case(invert_colours, lambda: _pixels(2, 720, 1280, 3), "short_loop", invert_colours_fixed),
    Case(clip_levels, _in_place, "aliasing", clip_levels_fixed),
    Case(
        local_range,
        lambda: _pixels(1, 300, 400),
        "temporary_arrays",
        local_range_fixed,
        has_rewrite=True,
    ),
    Case(
        stack_unsaturated,
        lambda: (
            *_pixels(1, 100, 40, 512, dtype=np.float32),
            *_pixels(1, 40, 512, dtype=np.float32),
            np.float32(255),
        ),
        "bounds_check",
        njit(stack_unsaturated.py_func),
    ),
    Case(hamming_distances, lambda: (*_pixels(1, 200, 2048), *_pixels(1, 50, 2048))),
    Case(
        apply_palette, lambda: (*_pixels(1, 1440, 2560), *_pixels(1, 256), *_pixels(1, 1440, 2560))
    ),
    Case(
        count_levels_below,
        lambda: (
            *_pixels(1, 400, 1024, dtype=np.float32),
            np.arange(0, 256, 4, np.float32),
            np.zeros((400, 1024), np.int32),
        ),
    ),
]
