#include "recorder/sink.h"

#include <errno.h>
#include <stdlib.h>

#include "base/records.h"
#include "clocks/clock.h"
#include "os/os.h"

enum {
    DEFAULT_FLUSH_NS = 100000000, /* as often as a client reads */
    MOST_KEPT_BYTES = 256 << 20,
};

void *jp_sink_new(const jp_sink_ops *ops, size_t size) {
    jp_sink *sink = calloc(1, size);
    if (sink) {
        sink->ops = ops;
        sink->flush_ns = DEFAULT_FLUSH_NS;
    }
    return sink;
}

void jp_sink_free(jp_sink *sink) {
    jp_encoder_free(&sink->encoder);
    jp_buffer_free(&sink->added);
    jp_buffer_free(&sink->kept);
    free(sink);
}

uint64_t jp_sink_elapsed_ns(const jp_sink *sink) {
    return jp_os_monotonic_ns() - sink->encoder.start_ns;
}

/* Writing */

static void add_start(jp_sink *sink) {
    jp_buffer *out = &sink->encoder.out;
    jp_buffer_add(out, JP_MAGIC, JP_MAGIC_SIZE);
    jp_buffer_add_number(out, JP_FORMAT_VERSION, 4);
    size_t begun = jp_record_begin(out, JP_TAG_START);
    jp_buffer_add_number(out, jp_os_process_id(), 4);
    jp_buffer_add_number(out, sink->rate ? sink->rate : 1, 4);
    jp_buffer_add_number(out, jp_os_wall_ns() - jp_sink_elapsed_ns(sink), 8);
    jp_buffer_add_text(out, JP_ARCHITECTURE);
    jp_record_end(out, begun);
}

static void add_progress(jp_sink *sink, uint64_t cpu_ns) {
    jp_buffer *out = &sink->encoder.out;
    sink->clock_kinds |= jp_clock_kinds();
    size_t begun = jp_record_begin(out, JP_TAG_PROGRESS);
    jp_buffer_add_number(out, jp_sink_elapsed_ns(sink), 8);
    jp_buffer_add_number(out, cpu_ns, 8);
    jp_buffer_add_number(out, jp_sampler_lost() - sink->lost_before, 8);
    uint32_t flags =
        (sink->has_ended ? JP_STOPPED : 0) | (jp_sink_inspects(sink) ? JP_WALL_TIME : 0);
    jp_buffer_add_number(out, sink->clock_kinds | flags, 4);
    jp_buffer_add_number(out, jp_sampler_throttled() - sink->throttled_before, 8);
    jp_buffer_add_number(out, jp_os_resident_bytes(), 8);
    jp_record_end(out, begun);
}

bool jp_sink_encode(jp_sink *sink, uint64_t paused_ns) {
    jp_encoder *encoder = &sink->encoder;
    if (!jp_encoder_flush(encoder))
        return false;
    if (sink->totals)
        jp_alloc_totals_write(sink->totals, sink->has_ended ? JP_ALL_CHANGES : JP_LARGE_CHANGES,
                              &encoder->out);
    add_progress(sink, paused_ns < sink->cpu_ns ? sink->cpu_ns - paused_ns : 0);
    return !encoder->out.failed;
}

int jp_sink_keep(jp_sink *sink) {
    jp_os_lock(JP_LOCK_RECORDS);
    bool has_room = sink->kept.size < MOST_KEPT_BYTES;
    if (has_room)
        jp_buffer_add(&sink->kept, sink->encoder.out.bytes, sink->encoder.out.size);
    int error = !has_room ? ENOBUFS : sink->kept.failed ? ENOMEM : 0;
    jp_os_unlock(JP_LOCK_RECORDS);
    return error;
}

int jp_sink_write_to_memory(jp_sink *sink) {
    return jp_sink_encode(sink, 0) ? jp_sink_keep(sink) : ENOMEM;
}

void jp_sink_flush(jp_sink *sink) {
    jp_buffer *out = &sink->encoder.out;
    jp_os_lock(JP_LOCK_RECORDS);
    jp_buffer_add(out, sink->added.bytes, sink->added.failed ? 0 : sink->added.size);
    jp_buffer_free(&sink->added);
    jp_os_unlock(JP_LOCK_RECORDS);
    if (!sink->error)
        sink->error = sink->ops->write(sink);
    out->size = 0;
    sink->next_flush = jp_sink_elapsed_ns(sink) + sink->flush_ns;
}

/* Its life */

int jp_sink_start(jp_sink *sink) {
    sink->encoder.start_ns = jp_os_monotonic_ns();
    if (sink->with_memory &&
        !(sink->totals = jp_alloc_totals_new(&sink->encoder, sink->ops->obeys_pauses)))
        return ENOMEM;
    add_start(sink);
    jp_sink_flush(sink);
    return sink->error;
}

void jp_sink_open(jp_sink *sink) {
    sink->lost_before = jp_sampler_lost();
    sink->throttled_before = jp_sampler_throttled();
    sink->error = sink->ops->open(sink);
    sink->has_begun = !sink->error;
}

void jp_sink_begin_phase(jp_sink *sink, uint64_t period_ns) {
    sink->encoder.period_ns = period_ns;
    sink->waits = (jp_waits){&sink->encoder, .obeys_pauses = sink->ops->obeys_pauses};
    if (sink->in_wall_mode)
        jp_waits_account(&sink->waits);
    /* The first walk of each blocked thread is the slow one. It belongs to starting up. */
    if (!sink->takes_samples)
        jp_sink_inspect(sink);
    sink->takes_samples = true;
}

bool jp_sink_inspects(const jp_sink *sink) {
    return sink->in_wall_mode || sink->ops->inspect;
}

void jp_sink_inspect(jp_sink *sink) {
    if (sink->in_wall_mode)
        jp_waits_account(&sink->waits);
    if (sink->ops->inspect)
        sink->ops->inspect(sink);
}

uint32_t jp_sink_add_sample(jp_sink *sink, const jp_sample *sample) {
    uint32_t node = jp_encoder_node_of(&sink->encoder, sample);
    uint32_t delay = jp_waits_take_delay(&sink->waits, sample, node);
    jp_encoder_add(&sink->encoder, sample->thread, node, sample->time, sample->periods + delay);
    return node;
}

void jp_sink_read(jp_sink *sink, uint32_t tag, const void *message, size_t size) {
    const jp_sample *sample = message;
    if (tag != JP_TAG_SAMPLES) {
        if (!sink->encoder.is_full)
            jp_encoder_read(&sink->encoder, tag, message, size);
    } else if (sample->serial) {
        if (sink->totals)
            jp_alloc_totals_read_stack(sink->totals, sample);
    } else if (sink->rate && sink->takes_samples &&
               !(sample->is_in_pause && sink->ops->obeys_pauses)) {
        if (sink->ops->read)
            sink->ops->read(sink, sample);
        else
            jp_sink_add_sample(sink, sample);
    }
}

uint64_t jp_sink_time_left(const jp_sink *sink) {
    if (sink->error || (sink->ops->is_complete && sink->ops->is_complete(sink)))
        return 0;
    if (!sink->limit_ns)
        return UINT64_MAX;
    uint64_t elapsed = jp_sink_elapsed_ns(sink);
    return elapsed < sink->limit_ns ? sink->limit_ns - elapsed : 0;
}

void jp_sink_end(jp_sink *sink, bool is_asked) {
    sink->has_ended = true;
    if (sink->has_begun)
        jp_sink_flush(sink);
    if (sink->ops->end)
        sink->ops->end(sink, is_asked);
    jp_encoder_free(&sink->encoder); /* now, since its owner may not come for hours */
    jp_alloc_totals_free(sink->totals);
    sink->totals = NULL;
    jp_os_lock(JP_LOCK_RECORDS);
    sink->is_closed = true;
    jp_os_unlock(JP_LOCK_RECORDS);
}
