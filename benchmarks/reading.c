/* Replays a long run of one busy thread through the recorder's encoder, as fast as it can.
 * Usage: reading SAMPLES STACKS OUT. STACKS holds, for each stack, a count and that many code ids,
 * all u64. The records are added to OUT, and the resident KiB at each tenth of the run printed. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/records.h"
#include "recorder/encoder.h"

enum {
    PERIOD_NS = 1000000000 / 997,
    FLUSH_NS = 250000000,
    JITTER_NS = 100000,
    ONE_HEAVY_IN = 500,
    MOST_STACKS = 100000,
};

static jp_encoder encoder;
static jp_sample *stacks[MOST_STACKS];

static size_t read_stacks(FILE *file) {
    size_t count = 0;
    for (uint64_t depth; count < MOST_STACKS && fread(&depth, sizeof depth, 1, file); count++) {
        jp_sample *sample = stacks[count] = calloc(1, sizeof *sample + depth * sizeof(jp_frame));
        sample->thread = 1;
        for (uint64_t code; sample->count < depth && fread(&code, sizeof code, 1, file);)
            sample->frames[sample->count++] =
                (jp_frame){.code = code, .kind = JP_FRAME_INTERPRETED};
    }
    return count;
}

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1)
        exit(1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

static void flush(FILE *out, uint64_t now, uint32_t flags) {
    if (!jp_encoder_flush(&encoder))
        exit(1);
    size_t begun = jp_record_begin(&encoder.out, JP_TAG_PROGRESS);
    jp_buffer_add_number(&encoder.out, now, 8);
    jp_buffer_add_number(&encoder.out, now, 8);
    jp_buffer_add_number(&encoder.out, 0, 8);
    jp_buffer_add_number(&encoder.out, JP_USED_PERF_EVENT | flags, 4);
    jp_buffer_add_number(&encoder.out, 0, 8);
    jp_record_end(&encoder.out, begun);
    fwrite(encoder.out.bytes, 1, encoder.out.size, out);
    encoder.out.size = 0;
}

int main(int argc, char **argv) {
    FILE *in = argc == 4 ? fopen(argv[2], "rb") : NULL, *out = in ? fopen(argv[3], "ab") : NULL;
    if (!out)
        return 1;
    size_t total = strtoul(argv[1], NULL, 10), stack_count = read_stacks(in);
    long before = resident_kib();
    uint64_t now = 0, next_flush = FLUSH_NS;
    encoder.period_ns = PERIOD_NS;
    for (size_t done = 1; done <= total; done++) {
        jp_sample *sample = stacks[random() % stack_count];
        /* Long system calls, and now and then a step of time that needs a wider column. */
        sample->periods = random() % ONE_HEAVY_IN ? 1 : 2 + random() % 14;
        now += (uint64_t)sample->periods * PERIOD_NS;
        sample->time = now + random() % JITTER_NS;
        jp_encoder_read(&encoder, JP_TAG_SAMPLES, sample, 0);
        if (now >= next_flush) {
            flush(out, now, 0);
            next_flush += FLUSH_NS;
        }
        if (done % (total / 10) == 0)
            printf("%ld\n", resident_kib() - before);
    }
    flush(out, now, JP_STOPPED);
    return fclose(out) != 0;
}
