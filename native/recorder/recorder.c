/* The program's own recording, which goes to a file. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/binding.h"
#include "base/records.h"
#include "live/control.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/deferred.h"
#include "recorder/polling.h"
#include "recorder/worker.h"
#include "sampling/code_source.h"

/* Changing it takes both JP_LOCK_CONTROL and JP_LOCK_RECORDS. */
static jp_sink *recording;
static _Atomic bool has_told_failure; /* orders nothing */

static void set_recording(jp_sink *sink) {
    jp_os_lock(JP_LOCK_RECORDS);
    recording = sink;
    jp_sampler_pause(false);
    jp_os_unlock(JP_LOCK_RECORDS);
}

/* Under JP_LOCK_RECORDS. */
static bool takes_records(void) {
    return recording && !recording->is_closed;
}

static int start(const char *path, uint32_t rate, uint64_t limit_ns, uint32_t options) {
    jp_polling_clear();
    atomic_store(&has_told_failure, false);
    jp_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return ENOMEM;
    sink->path = jp_os_absolute_path(path);
    sink->rate = rate;
    sink->options = options;
    sink->limit_ns = limit_ns;
    set_recording(sink);
    int error = sink->path ? jp_worker_add(sink) : ENOMEM;
    if (error) {
        set_recording(NULL);
        jp_sink_free(sink);
    }
    return error;
}

static int stop(jp_sink *sink) {
    jp_code_sources_notify(JP_BEFORE_STOP);
    jp_worker_remove(sink);
    set_recording(NULL);
    int error = sink->error;
    atomic_store(&has_told_failure, sink->has_told_failure);
    jp_sink_free(sink);
    return error;
}

int jp_recorder_start(const char *path, uint32_t rate, uint64_t limit_ns, uint32_t options) {
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = recording ? JP_ALREADY_RECORDING : start(path, rate, limit_ns, options);
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

int jp_recorder_stop(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    int error = recording ? stop(recording) : 0;
    jp_os_unlock(JP_LOCK_CONTROL);
    return error;
}

void jp_background_suspend(void) {
    jp_control_suspend(); /* first, or a client could start the worker again */
    jp_os_lock(JP_LOCK_CONTROL);
    jp_worker_suspend();
    jp_os_unlock(JP_LOCK_CONTROL);
}

void jp_background_resume(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    jp_worker_bring_back();
    jp_os_unlock(JP_LOCK_CONTROL);
    jp_control_bring_back();
}

void jp_recorder_add(uint16_t tag, const uint8_t *payload, size_t size) {
    jp_os_lock(JP_LOCK_RECORDS);
    if (takes_records())
        jp_record_add(&recording->added, tag, payload, size);
    jp_os_unlock(JP_LOCK_RECORDS);
}

void jp_recorder_add_if_sampled(const char *file, int32_t first_line, uint16_t tag,
                                const uint8_t *payload, size_t size) {
    jp_os_lock(JP_LOCK_RECORDS);
    if (takes_records())
        jp_deferred_add(&recording->deferred, file, first_line, tag, payload, size);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void set_paused(bool is_paused) {
    jp_os_lock(JP_LOCK_RECORDS);
    if (takes_records() && is_paused != (recording->cpu_at_pause != 0)) {
        uint64_t now = jp_os_process_cpu_ns();
        recording->cpu_while_paused += is_paused ? 0 : now - recording->cpu_at_pause;
        recording->cpu_at_pause = is_paused ? now : 0;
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
    jp_os_lock(JP_LOCK_RECORDS);
    if (takes_records()) {
        snprintf(recording->failure_opening, sizeof recording->failure_opening, "%s", opening);
        recording->stderr_identity = jp_own_stderr_identity();
    }
    jp_os_unlock(JP_LOCK_RECORDS);
}

bool jp_recorder_has_warned(void) {
    return atomic_load(&has_told_failure);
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

void jp_recorder_flush_soon(void) {
    jp_worker_flush_soon();
}

void jp_recorder_notice_thread(void) {
    jp_worker_notice_thread();
}

static void forget_parent(void) {
    recording = NULL;
}

JP_CALL_ON_FORK(forget_parent);
