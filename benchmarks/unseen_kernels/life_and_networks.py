"""Kernels from bioinformatics and graph analysis."""

import numpy as np
from kernels import Case
from numba import njit, prange


@njit
def allele_counts(genotypes):
    """Alternate alleles at each site of a (sample, site) matrix."""
    n_samples, n_sites = genotypes.shape
    counts = np.zeros(n_sites, np.int32)
    for site in range(n_sites):
        total = 0
        for sample in range(n_samples):
            total += genotypes[sample, site]
        counts[site] = total
    return counts


@njit
def allele_counts_fixed(genotypes):
    n_samples, n_sites = genotypes.shape
    counts = np.zeros(n_sites, np.int32)
    for sample in range(n_samples):
        for site in range(n_sites):
            counts[site] += genotypes[sample, site]
    return counts


def cohort():
    return (np.random.default_rng(41).integers(0, 3, (900, 4000), np.int8),)


@njit
def read_depth(starts, ends, length):
    """How many reads cover each base."""
    depth = np.zeros(length, np.int32)
    for r in range(starts.size):
        for pos in range(starts[r], ends[r]):
            depth[pos] += 1
    return depth


@njit
def read_depth_fixed(starts, ends, length):
    depth = np.zeros(length, np.int32)
    for r in range(starts.size):
        covered = depth[starts[r] : ends[r]]
        for pos in range(covered.size):
            covered[pos] += 1
    return depth


def long_reads():
    rng = np.random.default_rng(42)
    starts = np.sort(rng.integers(0, 45_000, 2000))
    return starts, starts + rng.integers(800, 3000, 2000), 48_000


@njit(boundscheck=True)
def target_coverage(coverage, panels):
    """Each sample's total coverage of the bases that each panel includes."""
    totals = np.zeros((len(coverage), len(panels)), np.int64)
    for sample in range(len(coverage)):
        for panel in range(len(panels)):
            total = 0
            for base in range(panels.shape[1]):
                if panels[panel, base]:
                    total += coverage[sample, base]
            totals[sample, panel] = total
    return totals


target_coverage_fixed = njit(target_coverage.py_func)


def amplicons():
    rng = np.random.default_rng(43)
    return rng.integers(0, 200, (120, 1800), np.int32), rng.random((16, 1800)) < 0.998


@njit
def distinct_kmers(sequence, k):
    """The number of different k-mers in a 2-bit coded sequence."""
    seen = set()
    mask = (1 << (2 * k)) - 1
    code = 0
    for i, base in enumerate(sequence):
        code = ((code << 2) | base) & mask
        if i >= k - 1:
            seen.add(code)
    return len(seen)


@njit
def distinct_kmers_fixed(sequence, k):
    seen = np.zeros(1 << (2 * k), np.bool_)
    mask = (1 << (2 * k)) - 1
    code = 0
    for i, base in enumerate(sequence):
        code = ((code << 2) | base) & mask
        if i >= k - 1:
            seen[code] = True
    return np.count_nonzero(seen)


def contig():
    return np.random.default_rng(44).integers(0, 4, 200_000, np.uint8), 8


@njit
def shortest_paths(lengths):
    """All shortest path lengths, by Floyd and Warshall's method."""
    dist = lengths.copy()
    n = len(dist)
    for via in range(n):
        for dst in range(n):
            onward = dist[via, dst]
            for src in range(n):
                dist[src, dst] = min(dist[src, dst], dist[src, via] + onward)
    return dist


@njit
def shortest_paths_fixed(lengths):
    dist = lengths.copy()
    n = len(dist)
    for via in range(n):
        onward = dist[via].copy()
        for src in range(n):
            first = dist[src, via]
            for dst in range(n):
                dist[src, dst] = min(dist[src, dst], first + onward[dst])
    return dist


def road_lengths():
    lengths = np.random.default_rng(45).integers(1, 1000, (160, 160), np.int32)
    np.fill_diagonal(lengths, 0)
    return (lengths,)


@njit
def spring_forces(xy, sources, targets):
    """The pull of its edges on each node of a layout."""
    force = np.zeros_like(xy)
    for edge, u in enumerate(sources):
        v = targets[edge]
        delta = xy[v] - xy[u]
        force[u] += delta
        force[v] -= delta
    return force


@njit
def spring_forces_fixed(xy, sources, targets):
    force = np.zeros_like(xy)
    for edge, u in enumerate(sources):
        v = targets[edge]
        for axis in range(xy.shape[1]):
            delta = xy[v, axis] - xy[u, axis]
            force[u, axis] += delta
            force[v, axis] -= delta
    return force


def layout():
    rng = np.random.default_rng(46)
    sources, targets = rng.integers(0, 3000, (2, 40_000))
    return rng.random((3000, 2)), sources, targets


@njit
def shared_peaks(a, b):
    n = 0
    for k in range(a.size):
        n += a[k] & b[k]
    return n


@njit(parallel=True)
def cell_overlaps(accessible):
    """Open peaks shared by each pair of cells, below the diagonal."""
    n = len(accessible)
    shared = np.zeros((n, n), np.int32)
    for i in prange(n):
        for j in range(i):
            shared[i, j] = shared_peaks(accessible[i], accessible[j])
    return shared


@njit(parallel=True)
def cell_overlaps_fixed(accessible):
    n = len(accessible)
    shared = np.zeros((n, n), np.int32)
    for pair in prange((n + 1) // 2):
        low = np.int64(pair)
        high = n - 1 - low
        for j in range(low):
            shared[low, j] = shared_peaks(accessible[low], accessible[j])
        if high != low:
            for j in range(high):
                shared[high, j] = shared_peaks(accessible[high], accessible[j])
    return shared


def chromatin():
    return (np.random.default_rng(47).integers(0, 2, (220, 1024), np.uint8),)


@njit
def translate(codons, genetic_code, protein):
    """Look up the amino acid of each codon."""
    for i in range(codons.size):
        protein[i] = genetic_code[codons[i]]


def coding_sequence():
    rng = np.random.default_rng(48)
    codons = rng.integers(0, 64, 4_000_000, np.uint8)
    return codons, rng.integers(65, 86, 64, np.uint8), np.zeros_like(codons)


@njit
def merge_reachable(reach, frontier):
    """Join each frontier's bit set to each node's, and count the full words."""
    full = 0
    for node in range(reach.shape[0]):
        for f in range(frontier.shape[0]):
            for word in range(reach.shape[1]):
                full += (reach[node, word] | frontier[f, word]) == -1
    return full


def bit_sets():
    rng = np.random.default_rng(49)
    reach = ~(1 << rng.integers(0, 60, (400, 512)))
    return reach, rng.integers(0, 1 << 62, (48, 512))


CASES = [
    Case(allele_counts, cohort, "strided_access", allele_counts_fixed, has_rewrite=True),
    Case(read_depth, long_reads, "wraparound", read_depth_fixed, has_rewrite=True),
    Case(target_coverage, amplicons, "bounds_check", target_coverage_fixed),
    Case(distinct_kmers, contig, "typed_container", distinct_kmers_fixed),
    Case(shortest_paths, road_lengths, "strided_access", shortest_paths_fixed, has_rewrite=True),
    Case(spring_forces, layout, "temporary_arrays", spring_forces_fixed, has_rewrite=True),
    Case(cell_overlaps, chromatin, "imbalance", cell_overlaps_fixed, has_rewrite=True),
    Case(translate, coding_sequence),
    Case(merge_reachable, bit_sets),
]
