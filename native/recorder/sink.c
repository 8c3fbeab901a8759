#include "recorder/sink.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/binding.h"
#include "base/records.h"
#include "clocks/clock.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/deferred.h"
#include "recorder/output.h"

enum {
    FLUSH_NS = 250000000, /* how much a killed process may lose */
    CHILDS_LOSS_SHARE = 100,
    CLIENTS_FLUSH_NS = 100000000,
    MOST_KEPT_BYTES = 256 << 20, /* a client takes them every 100 ms */
    KEEPERS_BYTES = 32 << 20,    /* past those it learns no new stacks */
};

static uint64_t elapsed_ns(const jp_sink *sink) {
    return jp_os_monotonic_ns() - sink->encoder.start_ns;
}

static bool is_in_wall_mode(const jp_sink *sink) {
    return sink->options & JP_IN_WALL_MODE;
}

static bool is_roll_call(const jp_sink *sink) {
    return sink->options & JP_ROLL_CALL;
}

static bool is_keeper(const jp_sink *sink) {
    return sink->options & JP_IS_KEEPER;
}

static void write_start(jp_sink *sink) {
    jp_buffer *out = &sink->encoder.out;
    jp_buffer_add(out, JP_MAGIC, JP_MAGIC_SIZE);
    jp_buffer_add_number(out, JP_FORMAT_VERSION, 4);
    size_t begun = jp_record_begin(out, JP_TAG_START);
    jp_buffer_add_number(out, jp_os_process_id(), 4);
    jp_buffer_add_number(out, sink->rate ? sink->rate : 1, 4);
    jp_buffer_add_number(out, jp_os_wall_ns() - elapsed_ns(sink), 8);
    jp_buffer_add_text(out, JP_ARCHITECTURE);
    jp_record_end(out, begun);
}

static void write_progress(jp_sink *sink, uint64_t cpu_ns) {
    jp_buffer *out = &sink->encoder.out;
    sink->clock_kinds |= jp_clock_kinds();
    size_t begun = jp_record_begin(out, JP_TAG_PROGRESS);
    jp_buffer_add_number(out, elapsed_ns(sink), 8);
    jp_buffer_add_number(out, cpu_ns, 8);
    jp_buffer_add_number(out, jp_sampler_lost() - sink->lost_before, 8);
    uint32_t flags =
        (sink->has_ended ? JP_STOPPED : 0) | (jp_sink_needs_sleepers(sink) ? JP_WALL_TIME : 0);
    jp_buffer_add_number(out, sink->clock_kinds | flags, 4);
    jp_buffer_add_number(out, jp_sampler_put_off() - sink->put_off_before, 8);
    jp_buffer_add_number(out, jp_os_resident_bytes(), 8);
    jp_record_end(out, begun);
}

static int deliver(jp_sink *sink, const jp_buffer *records) {
    if (sink->path)
        return jp_output_append(records->bytes, records->size);
    jp_os_lock(JP_LOCK_RECORDS);
    bool has_room = sink->kept.size < MOST_KEPT_BYTES;
    if (has_room)
        jp_buffer_add(&sink->kept, records->bytes, records->size);
    int error = !has_room ? ENOBUFS : sink->kept.failed ? ENOMEM : 0;
    jp_os_unlock(JP_LOCK_RECORDS);
    return error;
}

/* A child's recording is written sooner while it is young: a pool's workers are killed as soon as
 * their jobs are done, and may lose only one round and a hundredth of their time. */
static uint64_t flush_interval(const jp_sink *sink, uint64_t now) {
    uint64_t young = now / CHILDS_LOSS_SHARE;
    if (!sink->path)
        return CLIENTS_FLUSH_NS;
    return sink->options & JP_IN_CHILD && young < FLUSH_NS ? young : FLUSH_NS;
}

void jp_sink_flush(jp_sink *sink) {
    jp_encoder *encoder = &sink->encoder;
    jp_os_lock(JP_LOCK_RECORDS);
    jp_buffer_add(&encoder->out, sink->added.bytes, sink->added.failed ? 0 : sink->added.size);
    jp_buffer_free(&sink->added);
    jp_deferred_release(&sink->deferred, encoder);
    uint64_t unwanted = sink->cpu_while_paused +
                        (sink->cpu_at_pause ? jp_os_process_cpu_ns() - sink->cpu_at_pause : 0);
    jp_os_unlock(JP_LOCK_RECORDS);

    bool is_whole = jp_encoder_flush(encoder);
    if (is_keeper(sink)) {
        encoder->is_full = sink->kept.size > KEEPERS_BYTES;
    } else {
        if (sink->ledger && is_whole)
            jp_ledger_write(sink->ledger, sink->has_ended ? JP_CHANGES : JP_NEWS, &encoder->out);
        write_progress(sink, unwanted < sink->cpu_ns ? sink->cpu_ns - unwanted : 0);
    }
    if (!sink->error)
        sink->error = is_whole && !encoder->out.failed ? deliver(sink, &encoder->out) : ENOMEM;
    encoder->out.size = 0;
    uint64_t now = elapsed_ns(sink);
    sink->next_flush = now + flush_interval(sink, now);
}

bool jp_sink_is_due(const jp_sink *sink) {
    return elapsed_ns(sink) >= sink->next_flush;
}

void jp_sink_open(jp_sink *sink) {
    if (sink->path)
        sink->error = (sink->has_begun ? jp_output_reopen : jp_output_create)(sink->path);
    if (sink->error || sink->has_begun)
        return;
    sink->encoder.start_ns = jp_os_monotonic_ns();
    sink->encoder.is_polled = sink->options & JP_IS_POLLED;
    sink->lost_before = jp_sampler_lost();
    sink->put_off_before = jp_sampler_put_off();
    if (sink->options & JP_WITH_MEMORY &&
        !(sink->ledger = jp_ledger_new(&sink->encoder, sink->path != NULL)))
        sink->error = ENOMEM;
    write_start(sink);
    jp_sink_flush(sink);
    sink->has_begun = !sink->error;
}

void jp_sink_copy_holders(jp_sink *sink, jp_sink *keeper) {
    jp_sink_flush(keeper);
    sink->error = keeper->error;
    sink->encoder.start_ns = keeper->encoder.start_ns;
    sink->lost_before = jp_sampler_lost();
    sink->put_off_before = jp_sampler_put_off();
    jp_buffer_add(&sink->encoder.out, keeper->kept.bytes, keeper->kept.size);
    jp_ledger_write(keeper->ledger, JP_ALL_ROWS, &sink->encoder.out);
    sink->has_begun = !sink->error;
}

void jp_sink_let_go(jp_sink *sink) {
    if (sink->path)
        jp_output_close();
}

void jp_sink_begin_stretch(jp_sink *sink, uint64_t period_ns) {
    bool is_first = !sink->takes_samples;
    sink->takes_samples = true;
    sink->encoder.period_ns = period_ns;
    if (is_roll_call(sink) && is_first)
        jp_roll_call_begin(&sink->roll_call, &sink->encoder);
    if (!is_in_wall_mode(sink))
        return;
    sink->waits = (jp_waits){&sink->encoder, .obeys_pauses = sink->path != NULL};
    sink->encoder.take_delay = jp_waits_take_delay;
    sink->encoder.waits = &sink->waits;
    jp_waits_account(&sink->waits);
    /* The first look at each sleeper is the dear one. It belongs to the start, not to the work. */
    if (is_first)
        jp_waits_account(&sink->waits);
}

void jp_sink_end_stretch(jp_sink *sink) {
    jp_waits_stop(&sink->waits);
}

bool jp_sink_needs_sleepers(const jp_sink *sink) {
    return is_in_wall_mode(sink) || is_roll_call(sink);
}

void jp_sink_look_at_sleepers(jp_sink *sink) {
    if (is_in_wall_mode(sink))
        jp_waits_account(&sink->waits);
    else if (is_roll_call(sink))
        jp_roll_call_look(&sink->roll_call);
}

void jp_sink_read(jp_sink *sink, uint32_t tag, const void *message, size_t size) {
    const jp_sample *sample = tag == JP_TAG_SAMPLES ? message : NULL;
    if (sample && sample->serial) {
        if (sink->ledger)
            jp_ledger_read_stack(sink->ledger, sample);
        return;
    }
    if (sink->options & JP_HOLDERS || sink->encoder.is_full)
        return;
    if (sample && (!sink->takes_samples || !sink->rate || (sample->is_in_pause && sink->path)))
        return;
    if (sample && is_roll_call(sink))
        jp_roll_call_read(&sink->roll_call, sample);
    else
        jp_encoder_read(&sink->encoder, tag, message, size);
}

void jp_sink_count_blocks(jp_sink *sink, jp_heap_events events) {
    if (sink->ledger && !sink->error && !jp_ledger_apply(sink->ledger, events))
        sink->error = ENOMEM;
}

uint64_t jp_sink_time_left(const jp_sink *sink) {
    if (sink->error || sink->options & JP_HOLDERS ||
        (is_roll_call(sink) && jp_roll_call_is_complete(&sink->roll_call)))
        return 0;
    if (!sink->limit_ns)
        return UINT64_MAX;
    uint64_t elapsed = elapsed_ns(sink);
    return elapsed < sink->limit_ns ? sink->limit_ns - elapsed : 0;
}

static void tell_failure(jp_sink *sink) {
    char line[sizeof sink->failure_opening + 128];
    jp_os_lock(JP_LOCK_RECORDS);
    uint64_t identity = sink->stderr_identity;
    snprintf(line, sizeof line, "%s%s\n", sink->failure_opening, jp_recorder_cause(sink->error));
    jp_os_unlock(JP_LOCK_RECORDS);
    sink->has_told_failure = identity && jp_own_write_stderr(identity, line);
}

void jp_sink_end(jp_sink *sink, bool is_asked) {
    sink->has_ended = true;
    jp_roll_call_end(&sink->roll_call);
    if (sink->has_begun)
        jp_sink_flush(sink);
    jp_sink_let_go(sink);
    jp_encoder_free(&sink->encoder); /* the program may run on for hours */
    jp_ledger_free(sink->ledger);
    sink->ledger = NULL;
    if (sink->error && !is_asked)
        tell_failure(sink);
    jp_os_lock(JP_LOCK_RECORDS);
    sink->is_closed = true;
    jp_os_unlock(JP_LOCK_RECORDS);
}

void jp_sink_free(jp_sink *sink) {
    jp_encoder_free(&sink->encoder);
    jp_buffer_free(&sink->added);
    jp_buffer_free(&sink->deferred);
    jp_buffer_free(&sink->kept);
    free(sink->path);
    free(sink);
}
