"""Filters and transforms of sampled signals."""

import math

import numpy as np
from numba import njit

from kernels import Case


@njit
def fir_filter(x, taps):
    y = np.empty(x.size - taps.size + 1)
    for n in range(y.size):
        acc = 0.0
        for k in range(taps.size):
            acc += taps[k] * x[n + k]
        y[n] = acc
    return y


@njit
def _energy(frame):
    total = np.float32(0)
    for i in range(len(frame)):
        total += frame[i] * frame[i]
    return total


@njit
def frame_rms(audio, length, hop):
    rms = np.empty((audio.size - length) // hop, np.float32)
    for f in range(rms.size):
        rms[f] = math.sqrt(_energy(audio[f * hop : f * hop + length]) / length)
    return rms


_energy_fixed = njit(fastmath={"reassoc"})(_energy.py_func)


@njit
def frame_rms_fixed(audio, length, hop):
    rms = np.empty((audio.size - length) // hop, np.float32)
    for f in range(rms.size):
        rms[f] = math.sqrt(_energy_fixed(audio[f * hop : f * hop + length]) / length)
    return rms


@njit
def add_echoes(dry, delays, gains):
    wet = dry.copy()
    for e in range(delays.size):
        delay, gain = delays[e], gains[e]
        for t in range(delay, dry.size):
            wet[t] += gain * dry[t - delay]
    return wet


@njit
def add_echoes_fixed(dry, delays, gains):
    wet = dry.copy()
    for e in range(delays.size):
        late, gain = wet[delays[e] :], gains[e]
        for t in range(late.size):
            late[t] += gain * dry[t]
    return wet


@njit
def exponential_average(x, alpha, y):
    level = 0.0
    for t in range(x.size):
        level += alpha * (x[t] - level)
        y[t] = level


@njit
def exponential_average_fixed(x, alpha, y):
    keep = 1.0 - alpha
    level = 0.0
    for pair in range(x.size // 2):
        first, second = alpha * x[2 * pair], alpha * x[2 * pair + 1]
        y[2 * pair] = keep * level + first
        level = keep * keep * level + (keep * first + second)
        y[2 * pair + 1] = level
    if x.size % 2:
        y[-1] = keep * level + alpha * x[-1]


@njit
def goertzel_power(x, coefficients):
    power = np.empty(coefficients.size)
    for b, c in enumerate(coefficients):
        s1 = s2 = 0.0
        for sample in x:
            s1, s2 = sample + c * s1 - s2, s1
        power[b] = s1 * s1 + s2 * s2 - c * s1 * s2
    return power


@njit
def goertzel_power_fixed(x, coefficients):
    s1, s2 = np.zeros_like(coefficients), np.zeros_like(coefficients)
    for sample in x:
        for b in range(coefficients.size):
            s1[b], s2[b] = sample + coefficients[b] * s1[b] - s2[b], s1[b]
    return s1 * s1 + s2 * s2 - coefficients * s1 * s2


@njit
def cosine_transform(x):
    n = x.size
    spectrum = np.zeros(n)
    for t in range(n):
        for k in range(n):
            spectrum[k] += x[t] * np.cos(np.pi / (2 * n) * (k * (2 * t + 1) % (4 * n)))
    return spectrum


@njit
def cosine_transform_fixed(x):
    n = x.size
    table = np.cos(np.pi / (2 * n) * np.arange(4 * n))
    spectrum = np.zeros(n)
    for t in range(n):
        phase = 0
        for k in range(n):
            spectrum[k] += x[t] * table[phase]
            phase += 2 * t + 1
            if phase >= 4 * n:
                phase -= 4 * n
    return spectrum


@njit
def compand(magnitudes, out):
    for i in range(magnitudes.size):
        out[i] = magnitudes[i] ** 0.75


@njit
def compand_fixed(magnitudes, out):
    for i in range(magnitudes.size):
        root = math.sqrt(magnitudes[i])
        out[i] = root * math.sqrt(root)


@njit
def _wiener_gain(power, noise):
    return power / (power + noise)


@njit
def denoise(spectrogram, noise, out):
    for frame in range(spectrogram.shape[0]):
        for b in range(spectrogram.shape[1]):
            level = spectrogram[frame, b]
            out[frame, b] = level * _wiener_gain(level * level, noise[b])


_wiener_gain_fixed = njit(error_model="numpy")(_wiener_gain.py_func)


@njit(error_model="numpy")
def denoise_fixed(spectrogram, noise, out):
    for frame in range(spectrogram.shape[0]):
        for b in range(spectrogram.shape[1]):
            level = spectrogram[frame, b]
            out[frame, b] = level * _wiener_gain_fixed(level * level, noise[b])


@njit
def mix_down(channel, gains, buses):
    for bus in range(buses.shape[0]):
        gain = gains[bus]
        for t in range(channel.size):
            buses[bus, t] = gain * channel[t]


@njit
def mix_down_fixed(channel, gains, buses):
    mix_down(np.ascontiguousarray(channel), gains, buses)


@njit
def fade_out(gain, decay, out):
    for t in range(out.size):
        gain *= decay
        out[t] = 1.0 - gain


@njit
def fade_out_fixed(gain, decay, out):
    for block in range(0, out.size, 256):
        if gain < 1e-200:
            gain = 0.0
        chunk = out[block : block + 256]
        for t in range(chunk.size):
            gain *= decay
            chunk[t] = 1.0 - gain


@njit
def release_envelope(x, release, envelope):
    level = 0.0
    for t in range(x.size):
        level = level * release + x[t]
        envelope[t] = 1.0 + level


@njit
def release_envelope_fixed(x, release, envelope):
    level = 0.0
    for t in range(x.size):
        level = level * release + (x[t] + 1e-30)
        envelope[t] = 1.0 + level


@njit(fastmath=True)
def autocorrelation(x, n_lags):
    r = np.empty(n_lags, x.dtype)
    for lag in range(n_lags):
        shifted = x[lag:]
        total = np.float32(0)
        for t in range(shifted.size):
            total += x[t] * shifted[t]
        r[lag] = total
    return r


@njit
def level_crossings(x, levels):
    crossings = np.zeros(levels.size, np.int64)
    for k, level in enumerate(levels):
        count = 0
        for t in range(x.size - 1):
            count += (x[t] < level) != (x[t + 1] < level)
        crossings[k] = count
    return crossings


def _noise(*shape, dtype=np.float64):
    return np.random.default_rng(15).random(shape, dtype)


def _single(*shape):
    return _noise(*shape, dtype=np.float32)


def _click_then_silence():
    x = np.zeros(1_000_000)
    x[0] = 1.0
    return x, 0.9, np.zeros_like(x)


CASES = [
    Case(
        fir_filter,
        lambda: (_noise(10_000), _noise(384)),
        "reduction_order",
        njit(fastmath={"reassoc"})(fir_filter.py_func),
        has_rewrite=True,
    ),
    Case(
        frame_rms,
        lambda: (_single(200_000), 2048, 128),
        "reduction_order",
        frame_rms_fixed,
        has_rewrite=True,
    ),
    Case(
        add_echoes,
        lambda: (_single(16_000), np.arange(7, 1400, 7), _single(199)),
        "wraparound",
        add_echoes_fixed,
        has_rewrite=True,
    ),
    Case(
        exponential_average,
        lambda: (_noise(800_001), 0.05, np.zeros(800_001)),
        "recurrence",
        exponential_average_fixed,
    ),
    Case(
        goertzel_power,
        lambda: (_noise(4000), 2 * np.cos(np.linspace(0.1, 3, 256))),
        "recurrence",
        goertzel_power_fixed,
    ),
    Case(
        cosine_transform,
        lambda: (_noise(450),),
        "math_call",
        cosine_transform_fixed,
        also=("division_check",),
    ),
    Case(
        compand,
        lambda: (_noise(250_000), np.zeros(250_000)),
        "math_call",
        compand_fixed,
        has_rewrite=True,
    ),
    Case(
        denoise,
        lambda: (_single(1400, 1025), _single(1025) + 1, _single(1400, 1025)),
        "division_check",
        denoise_fixed,
        has_rewrite=True,
    ),
    Case(
        mix_down,
        lambda: (_single(2048, 2)[:, 0], _single(1600), _single(1600, 2048)),
        "noncontiguous",
        mix_down_fixed,
    ),
    Case(
        fade_out,
        lambda: (1.0, 0.95, np.zeros(1_500_000)),
        "subnormal",
        fade_out_fixed,
        also=("recurrence",),
    ),
    Case(
        release_envelope,
        _click_then_silence,
        "subnormal",
        release_envelope_fixed,
        also=("recurrence",),
    ),
    Case(autocorrelation, lambda: (_single(16_000), 2000)),
    Case(level_crossings, lambda: (_noise(4000), np.linspace(0, 1, 4000))),
]
