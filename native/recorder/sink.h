/* A sink is one recording that the worker feeds. Each kind is a table of operations: the program's
 * file (recorder.c), the heap sink and its dumps (heap_sink.c), a dump of threads (thread_dump.c)
 * and a client's stream (live/streams.c). Nothing here is for handlers. */
#ifndef JP_RECORDER_SINK_H
#define JP_RECORDER_SINK_H

#include "recorder/alloc_totals.h"
#include "recorder/waits.h"

typedef struct jp_sink jp_sink;

/* All sinks share one set of clocks. This is a sink's say in their rate. */
enum jp_rate_claim {
    JP_PROPOSES_RATE, /* the highest proposal holds, if no sink sets the rate */
    JP_SETS_RATE,
    JP_RAISES_RATE, /* for a sink that lasts only a few samples */
    JP_RATE_CLAIM_COUNT,
};

/* The worker calls these. A result is 0, an errno value or a refusal, which ends the sink. */
typedef struct {
    enum jp_rate_claim rate_claim;
    bool obeys_pauses; /* it ignores what happens between jitprof_pause and jitprof_resume */

    /* Begins the recording, usually by jp_sink_start. */
    int (*open)(jp_sink *sink);

    /* Flushes the encoder, and delivers the records in its `out`. */
    int (*write)(jp_sink *sink);

    /* The rest may be NULL. */

    /* Takes one of the clocks' samples, in place of jp_sink_add_sample. */
    void (*read)(jp_sink *sink, const jp_sample *sample);

    /* Records blocked threads. It is called once the clocks run, and then at every round. */
    void (*inspect)(jp_sink *sink);

    /* Whether the sink has all that it wants, and is to end. */
    bool (*is_complete)(const jp_sink *sink);

    /* The worker's thread is about to end, with its descriptors; a new one has begun. */
    void (*suspend)(jp_sink *sink);
    int (*resume)(jp_sink *sink);

    /* Follows the last write, or a failure to open. `is_asked` is false if it ends by itself. */
    void (*end)(jp_sink *sink, bool is_asked);
} jp_sink_ops;

struct jp_sink {
    /* Its owner sets these before it adds the sink to the worker. */
    const jp_sink_ops *ops;
    uint32_t rate;     /* samples per CPU second that it asks for, or 0 for none */
    uint64_t limit_ns; /* it ends by itself after this long, unless this is 0 */
    bool in_wall_mode; /* it records waits too */
    bool with_memory;  /* it records sampled allocations too */

    /* Under JP_LOCK_RECORDS. */
    jp_buffer added; /* records from other threads, for the next write */
    jp_buffer kept;  /* what jp_sink_keep has delivered */
    bool is_closed;  /* nothing is added to those two any more */

    /* The worker's. Its owner may read `error` once the sink is closed. */
    jp_sink *next;
    int error;
    bool has_begun, takes_samples, has_ended;
    uint64_t flush_ns, next_flush;          /* the time between writes, and that of the next */
    uint32_t clock_kinds;                   /* the JP_USED_* flags so far */
    uint64_t cpu_ns;                        /* that the program has used so far */
    uint64_t lost_before, throttled_before; /* the sampler's counts at the start */
    jp_waits waits;                         /* empty unless it is in wall mode */
    jp_alloc_totals *totals;                /* NULL unless it records allocations */
    jp_encoder encoder;
};

/* For its owner */

/* A zeroed structure of `size` bytes that begins with a jp_sink; NULL when out of memory. */
void *jp_sink_new(const jp_sink_ops *ops, size_t size);

/* Call it once the worker has handed the sink back. */
void jp_sink_free(jp_sink *sink);

/* For its operations */

/* Writes the first records. It serves as `open`. */
int jp_sink_start(jp_sink *sink);

/* Adds a sample to the recording, and returns the node of its stack. */
uint32_t jp_sink_add_sample(jp_sink *sink, const jp_sample *sample);

/* Flushes the encoder, and adds the memory and progress records. The program's CPU time is given
 * less `paused_ns`. False when out of memory. */
bool jp_sink_encode(jp_sink *sink, uint64_t paused_ns);

/* Appends the encoder's records to `kept`. The second encodes them first, and serves as `write`. */
int jp_sink_keep(jp_sink *sink);
int jp_sink_write_to_memory(jp_sink *sink);

uint64_t jp_sink_elapsed_ns(const jp_sink *sink);

/* For the worker. Failures go to sink->error. */

void jp_sink_open(jp_sink *sink);

/* A phase is a time in which the clocks and the set of sinks stay the same. */
void jp_sink_begin_phase(jp_sink *sink, uint64_t period_ns);

/* Whether it records blocked threads. If so, call the second between jp_blocked_open and _close. */
bool jp_sink_inspects(const jp_sink *sink);
void jp_sink_inspect(jp_sink *sink);

/* Takes one of the sampler's messages. */
void jp_sink_read(jp_sink *sink, uint32_t tag, const void *message, size_t size);

/* 0 once the sink has failed or is complete; UINT64_MAX if it has no limit. */
uint64_t jp_sink_time_left(const jp_sink *sink);

void jp_sink_flush(jp_sink *sink);

/* Writes the last records, and closes the sink. */
void jp_sink_end(jp_sink *sink, bool is_asked);

#endif
