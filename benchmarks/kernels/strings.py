"""Text and DNA, held as arrays of bytes or code points."""

import numpy as np
from numba import njit

from kernels import Case


@njit
def polynomial_hash(text):
    h = np.uint64(0)
    for i in range(text.size):
        h = h * np.uint64(1099511628211) + text[i]
    return h


@njit
def polynomial_hash_fixed(text):
    p = np.uint64(1099511628211)
    stride = p * p * p * p
    a = b = c = d = np.uint64(0)
    n_blocks = text.size // 4
    blocks = text[: 4 * n_blocks].reshape(n_blocks, 4)
    for i in range(n_blocks):
        a = a * stride + blocks[i, 0]
        b = b * stride + blocks[i, 1]
        c = c * stride + blocks[i, 2]
        d = d * stride + blocks[i, 3]
    h = ((a * p + b) * p + c) * p + d
    for byte in text[4 * n_blocks :]:
        h = h * p + byte
    return h


@njit
def kmer_spectrum(bases, k):
    counts = {}
    mask = (1 << 2 * k) - 1
    code = 0
    for i, base in enumerate(bases):
        code = (code << 2 | base) & mask
        if i >= k - 1:
            if code in counts:
                counts[code] += 1
            else:
                counts[code] = 1
    return len(counts), max(counts.values())


@njit
def kmer_spectrum_fixed(bases, k):
    mask = (1 << 2 * k) - 1
    counts = np.zeros(mask + 1, np.int64)
    code = 0
    for i, base in enumerate(bases):
        code = (code << 2 | base) & mask
        if i >= k - 1:
            counts[code] += 1
    return np.count_nonzero(counts), counts.max()


@njit("void(int32[:], int32[:])")
def to_upper(text, out):
    for i in range(len(text)):
        c = text[i]
        out[i] = c - 32 if (c >= 97) & (c <= 122) else c


@njit(boundscheck=True)
def mismatch_penalties(reads, reference, penalties):
    scores = np.empty(len(reads), np.int64)
    for r in range(len(reads)):
        score = 0
        for i in range(reads.shape[1]):
            if reads[r, i] != reference[i]:
                score += penalties[i]
        scores[r] = score
    return scores


@njit
def mismatches_by_site(alignment, reference):
    n_sequences, n_sites = alignment.shape
    mismatches = np.zeros(n_sites, np.int32)
    for site in range(n_sites):
        for seq in range(n_sequences):
            mismatches[site] += alignment[seq, site] != reference[site]
    return mismatches


@njit
def mismatches_by_site_fixed(alignment, reference):
    n_sequences, n_sites = alignment.shape
    mismatches = np.zeros(n_sites, np.int32)
    for seq in range(n_sequences):
        for site in range(n_sites):
            mismatches[site] += alignment[seq, site] != reference[site]
    return mismatches


@njit
def count_motif(genome, motif):
    found = 0
    for start in range(genome.size - motif.size + 1):
        if (genome[start : start + motif.size] == motif).all():
            found += 1
    return found


@njit
def count_motif_fixed(genome, motif):
    found = 0
    for start in range(genome.size - motif.size + 1):
        same = True
        for k in range(motif.size):
            same &= genome[start + k] == motif[k]
        found += same
    return found


@njit
def xor_mask(frames, key, out):
    for word in range(frames.shape[0]):
        for b in range(key.size):
            out[word, b] = frames[word, b] ^ key[b]


@njit
def xor_mask_fixed(frames, key, out):
    words, masked = frames.reshape(-1).view(np.uint32), out.reshape(-1).view(np.uint32)
    mask = key.view(np.uint32)[0]
    for i in range(words.size):
        masked[i] = words[i] ^ mask


@njit
def count_lines(text):
    lines = 0
    for i in range(text.size):
        lines += text[i] == 10
    return lines


@njit
def find_byte(text, wanted):
    for i in range(text.size):
        if text[i] == wanted:
            return i
    return -1


@njit
def translate(text, table, out):
    for i, byte in enumerate(text):
        out[i] = table[byte]


@njit
def escape_quotes(text, out):
    size = np.uint64(0)
    for byte in text:
        if byte == 34 or byte == 92:
            out[size] = 92
            size += np.uint64(1)
        out[size] = byte
        size += np.uint64(1)
    return size


@njit
def longest_line(text):
    longest = start = 0
    for i in range(text.size):
        if text[i] == 10:
            longest = max(longest, i - start)
            start = i + 1
    return longest


def _bytes(low, high, *shape, seed=13):
    return np.random.default_rng(seed).integers(low, high, shape, np.uint8)


def _text(size):
    return _bytes(10, 127, size)


def _blank(*shape):
    return np.zeros(shape, np.uint8)


CASES = [
    Case(polynomial_hash, lambda: (_text(3_000_001),), "recurrence", polynomial_hash_fixed),
    Case(kmer_spectrum, lambda: (_bytes(0, 4, 100_000), 6), "typed_container", kmer_spectrum_fixed),
    Case(
        to_upper,
        lambda: (_text(2_500_000).astype(np.int32), np.zeros(2_500_000, np.int32)),
        "noncontiguous",
        njit("void(int32[::1], int32[::1])")(to_upper.py_func),
        has_rewrite=True,
    ),
    Case(
        mismatch_penalties,
        lambda: (
            _bytes(0, 4, 800, 1024),
            _bytes(0, 4, 1024, seed=14),
            _bytes(1, 40, 1024).astype(np.int32),
        ),
        "bounds_check",
        njit(mismatch_penalties.py_func),
    ),
    Case(
        mismatches_by_site,
        lambda: (_bytes(0, 4, 1000, 3000), _bytes(0, 4, 3000, seed=14)),
        "strided_access",
        mismatches_by_site_fixed,
        has_rewrite=True,
    ),
    Case(
        count_motif,
        lambda: (_bytes(0, 4, 80_000), _bytes(0, 4, 5, seed=14)),
        "temporary_arrays",
        count_motif_fixed,
        also=("short_loop",),
        has_rewrite=True,
    ),
    Case(
        xor_mask,
        lambda: (_bytes(0, 256, 800_000, 4), _text(4), _blank(800_000, 4)),
        "short_loop",
        xor_mask_fixed,
    ),
    Case(count_lines, lambda: (_text(12_000_000),)),
    Case(longest_line, lambda: (_text(3_000_000),)),
    Case(find_byte, lambda: (_text(5_000_000), 0)),
    Case(translate, lambda: (_text(4_000_000), _bytes(0, 256, 256), _blank(4_000_000))),
    Case(escape_quotes, lambda: (_text(2_000_000), _blank(4_000_000))),
]
