/* Sampled blocks, from the hooks to a recording's memory records. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "heap/heap.h"
#include "heap/peak.h"
#include "live/control.h"
#include "os/os.h"
#include "recorder/recorder.h"
#include "require.h"

enum { INTERVAL = 64 << 10 /* when samples come fast */, MB = 1 << 20, THREADS = 12 };

static const jitprof_options options = {.path = "heap.jitprof", .rate = 5000, .memory = 1};

typedef struct {
    uint64_t allocated, blocks, live, at_peak;
} amounts;

typedef struct {
    uint32_t node, heap;
    amounts amounts;
} row;

enum { MOST_NODES = 1 << 12 };

/* Of the last recording: each node's last row, and its standard errors. */
static amounts rows[MOST_NODES], errors[MOST_NODES];

static uint64_t read_record(const uint8_t *payload) {
    uint64_t live;
    uint32_t count;
    memcpy(&live, payload + 8, sizeof live);
    memcpy(&count, payload + 24, sizeof count);
    const uint8_t *first = payload + 28;
    for (size_t i = 0; i < count; i++) {
        row each;
        memcpy(&each, first + i * sizeof each, sizeof each);
        REQUIRE(each.heap == JP_HEAP_RUNTIME && each.node < MOST_NODES);
        rows[each.node] = each.amounts;
        memcpy(&errors[each.node], first + count * sizeof each + i * sizeof *errors,
               sizeof *errors);
    }
    return live;
}

/* The sums of `rows`. */
static amounts stop_and_read(void) {
    static uint8_t bytes[8 * MB];
    REQUIRE(jitprof_stop() == 0);
    FILE *file = fopen(options.path, "rb");
    uint8_t *end = bytes + fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    memset(rows, 0, sizeof rows);
    memset(errors, 0, sizeof errors);
    uint64_t live = 0;
    uint32_t size;
    for (uint8_t *at = bytes + JP_MAGIC_SIZE + 4; at < end; at += 12 + size) {
        memcpy(&size, at + 4, sizeof size);
        if (at[2] == JP_TAG_MEMORY)
            live = read_record(at + 12);
    }
    amounts sums = {0};
    for (amounts *each = rows; each < rows + MOST_NODES; each++) {
        sums.allocated += each->allocated;
        sums.blocks += each->blocks;
        sums.live += each->live;
        sums.at_peak += each->at_peak;
    }
    REQUIRE(sums.live == live);
    return sums;
}

static double live_error(void) {
    double variance = 0;
    for (size_t node = 0; node < MOST_NODES; node++)
        variance += (double)errors[node].live * (double)errors[node].live;
    return sqrt(variance);
}

static bool is_within_error(double estimate, double truth, double interval) {
    return fabs(estimate - truth) < 5 * sqrt(truth * interval);
}

static void test_blocks_of_any_size_are_counted_without_bias(void) {
    for (size_t size = 1000; size < MB; size *= 3) {
        size_t count = (size_t)300 * MB / size;
        REQUIRE(jitprof_start(&options) == 0);
        for (uintptr_t i = 1; i <= count; i++)
            jitprof_note_alloc((void *)(i * size), size);
        amounts sums = stop_and_read();
        REQUIRE(is_within_error(sums.live, count * size, INTERVAL));
        REQUIRE(is_within_error(sums.blocks * size, count * size, INTERVAL));
        REQUIRE(sums.at_peak == sums.live && sums.allocated == sums.live);
    }
}

static void test_churn_records_its_stack_once_and_hides_no_leak(void) {
    enum { LEAKED = 500, ONE_IN = 400, SIZE = 80000 };
    REQUIRE(jitprof_start(&options) == 0);
    uint64_t serial = jp_heap_forget_stacks();
    for (uintptr_t i = 1; i <= LEAKED * ONE_IN; i++) {
        jitprof_note_alloc((void *)(i * 16), SIZE);
        if (i % ONE_IN)
            jitprof_note_free((void *)(i * 16));
    }
    REQUIRE(jp_heap_forget_stacks() - serial < 10);
    amounts sums = stop_and_read();
    REQUIRE(fabs((double)sums.live / (LEAKED * SIZE) - 1) < 0.2);
    REQUIRE(fabs((double)sums.allocated / ((double)LEAKED * ONE_IN * SIZE) - 1) < 0.01);
}

static void test_nothing_is_lost_while_the_worker_is_away(void) {
    enum { ROUNDS = 800000, SIZE = 80000 };
    REQUIRE(jitprof_start(&options) == 0);
    jp_background_suspend();
    size_t sampled = 0;
    for (int round = 0; round < ROUNDS; round++) {
        jitprof_note_alloc((void *)16, SIZE);
        sampled += jp_heap_may_hold((void *)~(uintptr_t)16);
        jitprof_note_free((void *)16);
    }
    jp_background_resume();
    amounts sums = stop_and_read();
    REQUIRE(sampled < ROUNDS * 3 / 4 && sums.live == 0);
    REQUIRE(is_within_error(sums.allocated, (double)ROUNDS * SIZE, 16 * INTERVAL));
}

static void test_the_standard_error_is_the_spread_between_runs(void) {
    enum { RUNS = 50, COUNT = 20000, SIZE = 1000 };
    double squares = 0;
    for (int run = 0; run < RUNS; run++) {
        REQUIRE(jitprof_start(&options) == 0);
        for (uintptr_t i = 1; i <= COUNT; i++)
            jitprof_note_alloc((void *)(i * 16), SIZE);
        double error = (double)stop_and_read().live - COUNT * SIZE;
        squares += pow(error / live_error(), 2);
    }
    /* Chi-squared with 50 degrees of freedom leaves this range one time in a million. */
    REQUIRE(15 < squares && squares < 117);
}

/* Each caller has the same frame, so only return addresses tell the stacks apart. */
static volatile int calls;

JP_NOINLINE static void allocate(uintptr_t block) {
    jitprof_note_alloc((void *)block, MB);
    calls++;
}

JP_NOINLINE static void from_first(uintptr_t block) {
    allocate(block);
    calls += 1;
}

JP_NOINLINE static void from_second(uintptr_t block) {
    allocate(block);
    calls += 2;
}

static void test_stacks_of_one_depth_keep_their_own_blocks(void) {
    void (*volatile callers[])(uintptr_t) = {from_first, from_second, from_second};
    REQUIRE(jitprof_start(&options) == 0);
    for (volatile uintptr_t i = 0; i < 300; i++)
        callers[i % 3](16 + i * 16);
    REQUIRE(stop_and_read().live == 300 * MB);
    int found = 0;
    for (size_t node = 0; node < MOST_NODES; node++)
        found += rows[node].live == 100 * MB || rows[node].live == 200 * MB;
    REQUIRE(found == 2);
}

static void test_a_huge_heap_takes_a_bounded_number_of_samples_and_blurs_no_other_size(void) {
    enum { COUNT = 1000000, SIZE = 100000 };
    REQUIRE(jitprof_start(&options) == 0);
    size_t sampled = 0;
    for (uintptr_t i = 1; i <= COUNT; i++) {
        jitprof_note_alloc((void *)(i * 16), SIZE);
        sampled += jp_heap_id_of((void *)~(i * 16)) != 0;
    }
    REQUIRE(COUNT / 20 < sampled && sampled < COUNT / 8);
    for (uintptr_t i = 1; i <= 10; i++)
        allocate(i * 16 + 8);
    REQUIRE(is_within_error(stop_and_read().live, (double)COUNT * SIZE, 128 * INTERVAL));
    size_t exact = 0;
    for (size_t node = 0; node < MOST_NODES; node++)
        exact += errors[node].live ? 0 : rows[node].live;
    REQUIRE(exact == 10 * MB);
}

static _Atomic uintptr_t passed_on, last_address;
static atomic_bool is_done;

/* Each thread frees the block that some other one has left. */
static void *pass_blocks_on(void *rounds) {
    for (uintptr_t round = 0; rounds ? round < (uintptr_t)rounds : !atomic_load(&is_done);
         round++) {
        uintptr_t block = atomic_fetch_add(&last_address, 16) + 16;
        jitprof_note_alloc((void *)block, rounds ? 64 * MB : MB);
        jitprof_note_free((void *)atomic_exchange(&passed_on, block));
    }
    return NULL;
}

static void test_no_free_is_missed_between_threads(void) {
    enum { ROUNDS = 1000 };
    pthread_t threads[THREADS];
    REQUIRE(jitprof_start(&options) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, pass_blocks_on, (void *)ROUNDS);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    amounts sums = stop_and_read();
    REQUIRE(sums.blocks == THREADS * ROUNDS && sums.live == 64 * MB);
    REQUIRE(sums.at_peak >= 128 * MB && sums.at_peak <= (THREADS + 1) * 64 * MB);
}

static void test_tracking_starts_and_stops_while_threads_allocate(void) {
    pthread_t threads[2];
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, pass_blocks_on, NULL);
    for (int round = 0; round < 10; round++) {
        REQUIRE(jitprof_start(&options) == 0);
        for (uintptr_t first = atomic_load(&last_address);
             atomic_load(&last_address) < first + 800;)
            usleep(100);
        jp_background_suspend();
        jp_background_resume();
        REQUIRE(stop_and_read().blocks > 0);
    }
    atomic_store(&is_done, true);
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

static void test_heavy_samples_make_a_peak_only_in_numbers(void) {
    jp_peak peak = {0};
    for (int count = 1; count < 10; count++) {
        bool is_peak = jp_peak_add(&peak, 1000, 100 * MB);
        REQUIRE(count == 4 || is_peak == (count > 4)); /* four are on the edge */
    }
    REQUIRE(jp_peak_add(&peak, 1000, INTERVAL));
}

int main(void) {
    test_blocks_of_any_size_are_counted_without_bias();
    test_churn_records_its_stack_once_and_hides_no_leak();
    test_nothing_is_lost_while_the_worker_is_away();
    test_the_standard_error_is_the_spread_between_runs();
    test_stacks_of_one_depth_keep_their_own_blocks();
    test_a_huge_heap_takes_a_bounded_number_of_samples_and_blurs_no_other_size();
    test_no_free_is_missed_between_threads();
    test_tracking_starts_and_stops_while_threads_allocate();
    test_heavy_samples_make_a_peak_only_in_numbers();
}
