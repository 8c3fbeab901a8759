#include "recorder/heap_sink.h"

#include <errno.h>

#include "base/errors.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/worker.h"

enum { MOST_BYTES = 32 << 20 }; /* past these it learns no new stacks */

/* Under JP_LOCK_CONTROL, which is also held on the worker's behalf while it opens a sink. */
static struct {
    jp_sink *sink;  /* or NULL */
    uint32_t users; /* a jp_heap_sink_user bit for each */
} tracking;

JP_ZERO_ON_FORK(tracking);

static int open_heap(jp_sink *sink) {
    return jp_heap_open() ? jp_sink_start(sink) : ENOMEM;
}

/* It keeps only stacks and definitions. Each dump adds the totals of its own moment. */
static int keep_stacks(jp_sink *sink) {
    sink->encoder.is_full = sink->kept.size > MOST_BYTES;
    return jp_encoder_flush(&sink->encoder) ? jp_sink_keep(sink) : ENOMEM;
}

static void close_heap(jp_sink *sink, bool is_asked) {
    (void)sink, (void)is_asked;
    jp_heap_close();
}

static int start(void) {
    static const jp_sink_ops ops = {.open = open_heap, .write = keep_stacks, .end = close_heap};
    jp_sink *sink = jp_sink_new(&ops, sizeof *sink);
    if (!sink)
        return ENOMEM;
    sink->with_memory = true;
    int error = jp_worker_add(sink);
    if (error)
        jp_sink_free(sink);
    else
        tracking.sink = sink;
    return error;
}

int jp_heap_sink_start(enum jp_heap_sink_user user) {
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = tracking.sink ? 0 : start();
    tracking.users |= error ? 0 : user;
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

void jp_heap_sink_stop(enum jp_heap_sink_user user) {
    jp_os_lock(JP_LOCK_CONTROL);
    tracking.users &= ~(uint32_t)user;
    if (tracking.sink && !tracking.users) {
        jp_worker_remove(tracking.sink);
        jp_sink_free(tracking.sink);
        tracking.sink = NULL;
    }
    jp_os_unlock(JP_LOCK_CONTROL);
}

/* Dumps */

/* The worker has just ended a phase, so the heap sink has every event from before the request. */
static int copy_heap_sink(jp_sink *dump) {
    jp_sink *source = tracking.sink;
    if (!jp_heap_is_open())
        return JP_NOT_TRACKING;
    jp_sink_flush(source);
    dump->encoder.start_ns = source->encoder.start_ns;
    dump->encoder.is_full = true; /* its nodes are the source's, so it must add none */
    jp_buffer_add(&dump->encoder.out, source->kept.bytes, source->kept.size);
    jp_alloc_totals_write(source->totals, JP_ALL_ROWS, &dump->encoder.out);
    return source->error;
}

static bool is_copied(const jp_sink *dump) {
    return dump->has_begun;
}

jp_sink *jp_heap_dump_new(void) {
    static const jp_sink_ops ops = {
        .open = copy_heap_sink, .write = jp_sink_write_to_memory, .is_complete = is_copied};
    return jp_sink_new(&ops, sizeof(jp_sink));
}
