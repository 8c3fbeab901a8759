/* The encoder's bounds. What it writes is read back, as a reader of the file would. */
#include <sys/resource.h>

static unsigned most_nodes;
#define JP_MOST_NODES most_nodes
#include "recorder/encoder.c"

#include "recorder/polling.h"
#include "require.h"

enum { THREAD = 1, ROOT = 5, HOT = 6, FIRST_COLD = 100, PERIOD_NS = 1000000, BATCH = 4096 };

#ifdef __SANITIZE_ADDRESS__
enum { KEEPS_FREED_MEMORY = true };
#else
enum { KEEPS_FREED_MEMORY = false };
#endif

/* Nodes and leaves are too many to keep, so the reader notes only what each one stands for. */
enum meaning { OTHER, IS_HOT, IS_OVERFLOW, MEANING_COUNT };

static jp_encoder encoder;
static uint8_t node_means[1 << 22], leaf_means[1 << 22];
static uint64_t periods_of[MEANING_COUNT];

static uint64_t number(jp_cursor *record, unsigned size) {
    return jp_cursor_unsigned(record, size);
}

static void read_rows(jp_cursor record, enum jp_tag tag) {
    uint64_t first = number(&record, 4), end = first + number(&record, 4);
    REQUIRE(end <= sizeof node_means);
    for (uint64_t row = first; row < end; row++) {
        if (tag == JP_TAG_LEAVES) {
            leaf_means[row] = node_means[number(&record, 4)];
        } else {
            uint64_t offset = number(&record, 8) >> 32, code = number(&record, 8);
            node_means[row] = code == HOT                          ? IS_HOT
                              : !code && offset == JP_GAP_OVERFLOW ? IS_OVERFLOW
                                                                   : OTHER;
        }
    }
}

static jp_cursor column(jp_cursor *record, uint64_t count, unsigned *width) {
    *width = (unsigned)number(record, 1);
    return jp_cursor_take(record, count * *width);
}

static void read_samples(jp_cursor record) {
    uint64_t count = number(&record, 8) >> 32;
    jp_cursor_take(&record, 16);
    uint64_t heavy_count = number(&record, 4);
    unsigned leaf_width, time_width, row_width, extra_width;
    jp_cursor leaves = column(&record, count, &leaf_width);
    column(&record, count, &time_width);
    jp_cursor rows = column(&record, heavy_count, &row_width);
    jp_cursor extras = column(&record, heavy_count, &extra_width);
    REQUIRE(!record.failed);
    for (uint64_t heavy = 0; heavy < heavy_count; heavy++) {
        jp_cursor leaf = leaves;
        jp_cursor_take(&leaf, number(&rows, row_width) * leaf_width);
        periods_of[leaf_means[number(&leaf, leaf_width)]] += number(&extras, extra_width);
    }
    for (uint64_t row = 0; row < count; row++)
        periods_of[leaf_means[number(&leaves, leaf_width)]]++;
}

static void flush_and_read(void) {
    REQUIRE(jp_encoder_flush(&encoder));
    jp_cursor out = {encoder.out.bytes, encoder.out.bytes + encoder.out.size, false};
    while (out.at < out.end) {
        enum jp_tag tag = number(&out, 4) >> 16;
        jp_cursor record = jp_cursor_take(&out, (uint32_t)number(&out, 8));
        if (tag == JP_TAG_NODES || tag == JP_TAG_LEAVES)
            read_rows(record, tag);
        else if (tag == JP_TAG_LEAF_SAMPLES)
            read_samples(record);
    }
    REQUIRE(!out.failed);
    encoder.out.size = 0;
}

static void begin(unsigned limit) {
    jp_encoder_free(&encoder);
    encoder = (jp_encoder){.period_ns = PERIOD_NS};
    memset(periods_of, 0, sizeof periods_of);
    most_nodes = limit;
}

/* One sample of the first `depth` of these three frames. */
static const jp_sample *add(uint64_t middle, uint64_t leaf, uint32_t depth, uint32_t periods) {
    static jp_sample *sample;
    if (!sample)
        sample = malloc(sizeof *sample + 3 * sizeof(jp_frame));
    *sample = (jp_sample){.thread = THREAD, .periods = periods, .count = depth};
    const uint64_t codes[] = {ROOT, middle, leaf};
    for (size_t i = 0; i < JP_COUNT(codes); i++)
        sample->frames[i] = (jp_frame){.code = codes[i], .kind = JP_FRAME_INTERPRETED};
    jp_encoder_read(&encoder, JP_TAG_SAMPLES, sample, 0);
    return sample;
}

/* Each of the stacks from `first` to `end` is new, and takes two periods. Returns how many samples
 * of one hot stack came between them. */
static uint64_t add_new_stacks(uint64_t first, uint64_t end, uint32_t depth) {
    uint64_t hot = 0;
    for (uint64_t stack = first; stack < end; stack++) {
        add(FIRST_COLD + stack, FIRST_COLD, depth, 2);
        if (stack % BATCH == 0) {
            add(HOT, 0, 2, 1);
            hot++;
            flush_and_read();
        }
    }
    flush_and_read();
    return hot;
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void test_memory_stays_flat_while_millions_of_stacks_pass(void) {
    memset(node_means, 0, sizeof node_means);
    memset(leaf_means, 0, sizeof leaf_means);
    long at_start = peak_kilobytes();
    begin(sizeof node_means);
    uint64_t hot = add_new_stacks(0, 1000000, 2);
    long early = peak_kilobytes();
    hot += add_new_stacks(1000000, 2100000, 2);
    REQUIRE(peak_kilobytes() - early < 2 << 10 && peak_kilobytes() - at_start < 100 << 10);
    REQUIRE(periods_of[IS_HOT] == hot && periods_of[OTHER] == 2 * 2100000);
}

static void test_past_the_limit_new_stacks_count_as_one_and_known_ones_stay(unsigned limit) {
    begin(limit);
    uint64_t count = limit / 2 + 3 * BATCH, hot = add_new_stacks(0, count, 3);
    REQUIRE(encoder.node_count <= limit + 1 && periods_of[IS_OVERFLOW] >= 2 * 3 * BATCH);
    /* The outer parts of known stacks need no node, but each is a new leaf. */
    hot += add_new_stacks(0, count, 2);
    REQUIRE(periods_of[IS_HOT] == hot);
    REQUIRE(periods_of[OTHER] + periods_of[IS_OVERFLOW] == 4 * count);
}

static void count_unnamed(const jitprof_stack *stack, void *count) {
    *(uint64_t *)count += stack->frame_count ? 0 : stack->samples;
}

static void test_a_poll_gives_stacks_past_the_limit_the_frames_of_no_other(void) {
    begin(11);
    for (uint64_t stack = 0; stack < 25; stack++) {
        const jp_sample *sample = add(FIRST_COLD + stack, 0, 2, 1);
        jp_polling_add(&encoder, sample, jp_encoder_node_of(&encoder, sample));
    }
    uint64_t unnamed = 0;
    REQUIRE(jitprof_poll(count_unnamed, &unnamed) == 25 && unnamed == 15);
}

int main(void) {
    test_past_the_limit_new_stacks_count_as_one_and_known_ones_stay(1000);
    if (!KEEPS_FREED_MEMORY) { /* under a sanitizer these would also be slow */
        test_memory_stays_flat_while_millions_of_stacks_pass();
        /* With three entries for two nodes, the table first forgets at 1,048,576 of them. */
        test_past_the_limit_new_stacks_count_as_one_and_known_ones_stay(1000000);
        test_past_the_limit_new_stacks_count_as_one_and_known_ones_stay(1048582);
    }
    test_a_poll_gives_stacks_past_the_limit_the_frames_of_no_other();
    jp_encoder_free(&encoder);
}
