#include "recorder/recorder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/records.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/output.h"
#include "recorder/polling.h"
#include "recorder/worker.h"
#include "sampling/code_source.h"

enum {
    FLUSH_NS = 250000000, /* how much a killed process may lose */
    /* A pool's workers are killed as soon as their jobs are done. So a young child writes sooner,
     * and loses at most one round and 1/N of its time. */
    CHILDS_LOSS_SHARE = 100,
};

/* A record that is written only once some function's generated code has been sampled. That is how a
 * killed process's recording has the source of the kernels that ran, and of no others. */
typedef struct {
    uint64_t place; /* of that function */
    uint16_t tag;
    jp_buffer payload;
} deferred_record;

typedef struct {
    jp_sink sink;
    char *path;
    bool is_in_child;

    /* Under JP_LOCK_RECORDS. */
    jp_buffer deferred;                      /* of deferred_record */
    uint64_t cpu_at_pause, cpu_while_paused; /* the first is 0 unless it is paused */
    uint64_t stderr_identity;                /* 0 unless it is to warn of a failure */
    char warning[1024];                      /* how that warning begins */
} file_sink;

static struct {
    file_sink *file;         /* or NULL; changing it takes JP_LOCK_CONTROL and JP_LOCK_RECORDS */
    _Atomic bool has_warned; /* orders nothing */
} recorder;

JP_ZERO_ON_FORK(recorder);

/* The sink's operations */

static int open_file(jp_sink *sink) {
    int error = jp_output_create(((file_sink *)sink)->path);
    return error ? error : jp_sink_start(sink);
}

static void release_deferred(jp_buffer *deferred, jp_encoder *encoder) {
    deferred_record *kept = (deferred_record *)deferred->bytes;
    JP_FOR_EACH(deferred_record, each, deferred) {
        if (jp_encoder_has_place(encoder, each->place)) {
            jp_record_add(&encoder->out, each->tag, each->payload.bytes, each->payload.size);
            jp_buffer_free(&each->payload);
        } else {
            *kept++ = *each;
        }
    }
    deferred->size = (size_t)((uint8_t *)kept - deferred->bytes);
}

static int write_file(jp_sink *sink) {
    file_sink *file = (file_sink *)sink;
    jp_os_lock(JP_LOCK_RECORDS);
    release_deferred(&file->deferred, &sink->encoder);
    uint64_t paused_ns = file->cpu_while_paused +
                         (file->cpu_at_pause ? jp_os_process_cpu_ns() - file->cpu_at_pause : 0);
    jp_os_unlock(JP_LOCK_RECORDS);
    uint64_t childs_loss = jp_sink_elapsed_ns(sink) / CHILDS_LOSS_SHARE;
    sink->flush_ns = file->is_in_child && childs_loss < FLUSH_NS ? childs_loss : FLUSH_NS;
    if (!jp_sink_encode(sink, paused_ns))
        return ENOMEM;
    return jp_output_append(sink->encoder.out.bytes, sink->encoder.out.size);
}

static void read_and_poll(jp_sink *sink, const jp_sample *sample) {
    jp_polling_add(&sink->encoder, sample, jp_sink_add_sample(sink, sample));
}

static void close_file(jp_sink *sink) {
    (void)sink;
    jp_output_close();
}

static int reopen_file(jp_sink *sink) {
    return jp_output_reopen(((file_sink *)sink)->path);
}

static void end_file(jp_sink *sink, bool is_asked) {
    const file_sink *file = (file_sink *)sink;
    jp_output_close();
    if (!sink->error || is_asked)
        return;
    char line[sizeof file->warning + 128];
    jp_os_lock(JP_LOCK_RECORDS);
    uint64_t identity = file->stderr_identity;
    snprintf(line, sizeof line, "%s%s\n", file->warning, jp_recorder_cause(sink->error));
    jp_os_unlock(JP_LOCK_RECORDS);
    atomic_store(&recorder.has_warned, identity && jp_own_write_stderr(identity, line));
}

#define FILE_OPS                                                                                   \
    .rate_claim = JP_SETS_RATE, .obeys_pauses = true, .open = open_file, .write = write_file,      \
    .suspend = close_file, .resume = reopen_file, .end = end_file

static const jp_sink_ops PLAIN_FILE = {FILE_OPS};
static const jp_sink_ops POLLED_FILE = {FILE_OPS, .read = read_and_poll};

/* Starting and stopping */

static void set_file(file_sink *file) {
    jp_os_lock(JP_LOCK_RECORDS);
    recorder.file = file;
    jp_sampler_pause(false);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void discard(file_sink *file) {
    set_file(NULL);
    JP_FOR_EACH(deferred_record, each, &file->deferred)
        jp_buffer_free(&each->payload);
    jp_buffer_free(&file->deferred);
    free(file->path);
    jp_sink_free(&file->sink);
}

static int start(const char *path, uint32_t rate, uint64_t limit_ns, uint32_t options) {
    jp_polling_take(NULL, NULL); /* what an earlier recording left */
    atomic_store(&recorder.has_warned, false);
    file_sink *file =
        jp_sink_new(options & JP_IS_POLLED ? &POLLED_FILE : &PLAIN_FILE, sizeof *file);
    if (!file)
        return ENOMEM;
    file->path = jp_os_absolute_path(path);
    file->is_in_child = options & JP_IN_CHILD;
    file->sink.rate = rate;
    file->sink.limit_ns = limit_ns;
    file->sink.in_wall_mode = options & JP_IN_WALL_MODE;
    file->sink.with_memory = options & JP_WITH_MEMORY;
    set_file(file);
    int error = file->path ? jp_worker_add(&file->sink) : ENOMEM;
    if (error)
        discard(file);
    return error;
}

static int stop(file_sink *file) {
    jp_code_sources_notify(JP_BEFORE_STOP);
    jp_worker_remove(&file->sink);
    int error = file->sink.error;
    discard(file);
    return error;
}

int jp_recorder_start(const char *path, uint32_t rate, uint64_t limit_ns, uint32_t options) {
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = recorder.file ? JP_ALREADY_RECORDING : start(path, rate, limit_ns, options);
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

int jp_recorder_stop(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    int error = recorder.file ? stop(recorder.file) : 0;
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

/* While it runs */

/* Takes JP_LOCK_RECORDS in any case. NULL unless a recording is running. */
static file_sink *lock_file(void) {
    jp_os_lock(JP_LOCK_RECORDS);
    return recorder.file && !recorder.file->sink.is_closed ? recorder.file : NULL;
}

void jp_recorder_add(uint16_t tag, const uint8_t *payload, size_t size) {
    file_sink *file = lock_file();
    if (file)
        jp_record_add(&file->sink.added, tag, payload, size);
    jp_os_unlock(JP_LOCK_RECORDS);
}

void jp_recorder_add_if_sampled(const char *source, int32_t first_line, uint16_t tag,
                                const uint8_t *payload, size_t size) {
    deferred_record fresh = {.place = jp_encoder_place(source, first_line), .tag = tag};
    file_sink *file = lock_file();
    if (file)
        jp_buffer_add(&fresh.payload, payload, size);
    if (file && !fresh.payload.failed)
        JP_BUFFER_PUSH(&file->deferred, fresh);
    if (file && (fresh.payload.failed || file->deferred.failed))
        jp_buffer_free(&fresh.payload);
    jp_os_unlock(JP_LOCK_RECORDS);
}

void jp_recorder_add_info(const char *key, const char *value) {
    file_sink *file = lock_file();
    if (file)
        jp_info_record_add(&file->sink.added, key, value);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void set_paused(bool is_paused) {
    file_sink *file = lock_file();
    if (file && is_paused != (file->cpu_at_pause != 0)) {
        uint64_t now = jp_os_process_cpu_ns();
        file->cpu_while_paused += is_paused ? 0 : now - file->cpu_at_pause;
        file->cpu_at_pause = is_paused ? now : 0;
        jp_sampler_pause(is_paused);
    }
    jp_os_unlock(JP_LOCK_RECORDS);
}

void jitprof_pause(void) {
    set_paused(true);
}

void jitprof_resume(void) {
    set_paused(false);
}

void jp_recorder_warn_on_failure(const char *opening) {
    file_sink *file = lock_file();
    if (file) {
        snprintf(file->warning, sizeof file->warning, "%s", opening);
        file->stderr_identity = jp_own_stderr_identity();
    }
    jp_os_unlock(JP_LOCK_RECORDS);
}

bool jp_recorder_has_warned(void) {
    return atomic_load(&recorder.has_warned);
}

const char *jp_recorder_cause(int result) {
    switch (result) {
    case JP_ALREADY_RECORDING:
        return "a profiler is already running in this process; stop it first";
    case JP_NOT_A_RECORDING:
        return "it exists and is not a recording; choose another name";
    case JP_CANNOT_KEEP_EARLIER:
        return "the earlier recording cannot be kept under that name with a ~ added";
    case JP_NOT_A_REGULAR_FILE:
        return "it is not a regular file";
    case JP_FILE_IN_USE:
        return "another process is recording to it";
    case JP_NO_CLOCK:
        return "this system allows no timer or queued signal, or gives no list of threads";
    case JP_FOLDER_NOT_PRIVATE:
        return "its folder is not this user's alone";
    case JP_SHARES_DESCRIPTORS:
        return "this system lacks or forbids close_range, which came with Linux 5.9";
    case JP_SOCKETS_FORBIDDEN:
        return "a seccomp filter forbids this process to use sockets";
    case EBADF:
        return "the program closed its descriptor";
    default:
        return strerror(result);
    }
}
