/* Fixed work whose time tells the machine's speed. It is in C so that it is the same under every
 * Python, and it keeps to registers so that it neither needs nor evicts the program's caches.
 * Recordings compare these times, so other work needs another REFERENCE_VERSION in rounds.py. */
#include "api/binding.h"
#include "os/os.h"

/* Each takes some 40 µs, so that most runs of it meet no interrupt. */
enum { LATENCY_STEPS = 32000, THROUGHPUT_STEPS = 40000, ATTEMPTS = 3 };

/* It has a loop-carried dependency, so this follows the clock's frequency and little else. */
static uint64_t latency_bound(uint64_t x) {
    for (int step = 0; step < LATENCY_STEPS; step++)
        x = x * x + 1;
    return x;
}

/* This fills the core's ALUs, so it also slows when another hardware thread shares them. */
static uint64_t throughput_bound(uint64_t x) {
    uint64_t a = x, b = x + 1, c = x + 2, d = x + 3, e = x + 4, f = x + 5;
    uint64_t g = x + 6, h = x + 7, i = x + 8, j = x + 9, k = x + 10, l = x + 11;
    for (int step = 0; step < THROUGHPUT_STEPS; step++) {
        /* One ring of unlike operations, which a compiler gains nothing by vectorizing. */
        a += b, b ^= c, c -= d, d += e, e ^= f, f += g;
        g -= h, h ^= i, i += j, j -= k, k ^= l, l += a;
    }
    return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j ^ k ^ l;
}

static uint64_t shortest_ns(uint64_t (*work)(uint64_t)) {
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        /* The input and the volatile keep the work between the two readings of the clock. */
        uint64_t began = jp_os_monotonic_ns();
        volatile uint64_t result = work(began);
        uint64_t taken = jp_os_monotonic_ns() - began;
        (void)result;
        shortest = taken < shortest ? taken : shortest;
    }
    return shortest;
}

jp_reference_times jp_reference_run(void) {
    return (jp_reference_times){shortest_ns(latency_bound), shortest_ns(throughput_bound)};
}
