/* One recording that the worker feeds: the program's own, in a file, or in memory a client's or
 * the keeper's. */
#ifndef JP_RECORDER_SINK_H
#define JP_RECORDER_SINK_H

#include "recorder/alloc_totals.h"
#include "recorder/thread_dump.h"
#include "recorder/waits.h"

typedef struct jp_sink {
    /* Its owner sets these, and zeroes the rest. */
    char *path; /* NULL if the records are kept for a client */
    uint32_t rate, options;
    uint64_t limit_ns;

    /* Under JP_LOCK_RECORDS. */
    jp_buffer added;                         /* records from other threads */
    jp_buffer deferred;                      /* see deferred.h */
    jp_buffer kept;                          /* for the client */
    bool is_closed;                          /* nothing is added to these any more */
    uint64_t cpu_at_pause, cpu_while_paused; /* the first is 0 unless paused */
    uint64_t stderr_identity;                /* 0 unless a failure is to be told */
    char failure_opening[1024];

    /* The worker's. Its owner may read `error` once the sink is closed. */
    struct jp_sink *next;
    int error;
    bool has_begun, takes_samples, has_ended, has_told_failure;
    uint32_t clock_kinds;
    uint64_t cpu_ns, lost_before, put_off_before, next_flush;
    jp_waits waits;
    jp_roll_call roll_call;
    jp_ledger *ledger; /* NULL unless it samples memory */
    jp_encoder encoder;
} jp_sink;

/* The rest is for the worker. Failures go to sink->error. */

/* Opens the file, if there is one, and the first time writes the start. */
void jp_sink_open(jp_sink *sink);
void jp_sink_let_go(jp_sink *sink);

/* In place of opening it, gives the sink all that the keeper knows. It has no time left then. */
void jp_sink_copy_holders(jp_sink *sink, jp_sink *keeper);

/* A stretch is a time in which the clocks, and the set of sinks, stay the same. */
void jp_sink_begin_stretch(jp_sink *sink, uint64_t period_ns);
void jp_sink_end_stretch(jp_sink *sink);

bool jp_sink_needs_sleepers(const jp_sink *sink);
void jp_sink_look_at_sleepers(jp_sink *sink);

/* Takes one of the sampler's messages. */
void jp_sink_read(jp_sink *sink, uint32_t tag, const void *message, size_t size);

void jp_sink_count_blocks(jp_sink *sink, jp_heap_events events);

/* 0 once the sink has failed, or has all that it was to have. */
uint64_t jp_sink_time_left(const jp_sink *sink);

bool jp_sink_is_due(const jp_sink *sink);
void jp_sink_flush(jp_sink *sink);

/* Writes the last records. */
void jp_sink_end(jp_sink *sink, bool is_asked);

/* For its owner, once the worker has let go of it. */
void jp_sink_free(jp_sink *sink);

#endif
