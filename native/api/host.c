/* The functions of jitprof.h that join several of the core's modules. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/errors.h"
#include "base/format.h"
#include "live/control.h"
#include "live/streams.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/heap_sink.h"
#include "recorder/polling.h"
#include "recorder/recorder.h"
#include "registry/functions.h"
#include "sampling/guest.h"

/* Whether jitprof_start began the running recording; we stop no other. Orders nothing.
 */
static atomic_bool is_ours;

JP_ZERO_ON_FORK(is_ours);

static void add_info_for_clients(const char *key, const char *value) {
    jp_buffer payload = {0};
    jp_buffer_add_text(&payload, key);
    jp_buffer_add_text(&payload, value);
    if (!payload.failed)
        jp_streams_set_record(jp_hash(0, key, strlen(key)), JP_TAG_INFO, payload.bytes,
                              payload.size);
    jp_buffer_free(&payload);
}

static void describe_process(void (*add_info)(const char *key, const char *value)) {
    add_info("command", jp_os_program_name());
    char *directory = jp_os_working_directory(); /* libraries may have relative paths */
    add_info("directory", directory);
    free(directory);
}

int jitprof_listen(void) {
    if (!jp_interpreter_get()) /* an interpreter describes the process itself */
        describe_process(add_info_for_clients);
    int result = jp_control_start();
    return result ? jp_fail("cannot listen: %s", jp_recorder_cause(result)) : 0;
}

int jitprof_start(const jitprof_options *options) {
    if (!options || !options->path || !*options->path)
        return jp_fail("a recording needs a path");
    if (options->rate > JP_HIGHEST_RATE)
        return jp_fail("the rate is %u; the highest is %d", options->rate, JP_HIGHEST_RATE);
    for (size_t i = 0; i < JP_COUNT(options->reserved); i++)
        if (options->reserved[i])
            return jp_fail("the options' reserved fields are not zero");

    uint32_t flags = (options->polled ? JP_IS_POLLED : 0) | (options->memory ? JP_WITH_MEMORY : 0);
    int result =
        jp_recorder_start(options->path, options->rate ? options->rate : JP_DEFAULT_RATE, 0, flags);
    if (!result && options->memory && (result = jp_heap_sink_start(JP_FOR_C_API)))
        jp_recorder_stop();
    if (result)
        return jp_fail("cannot record to %.100s: %s", options->path, jp_recorder_cause(result));
    atomic_store(&is_ours, true);
    describe_process(jp_recorder_add_info);
    return 0;
}

int jitprof_stop(void) {
    if (!atomic_exchange(&is_ours, false))
        return jp_fail("no recording that jitprof_start began is running");
    int result = jp_recorder_stop();
    jp_heap_sink_stop(JP_FOR_C_API);
    return result ? jp_fail("the recording ends early: %s", jp_recorder_cause(result)) : 0;
}

uint64_t jitprof_poll(jitprof_stack_callback callback, void *data) {
    jitprof_safe_point();
    return jp_polling_take(callback, data);
}

static void stop_at_exit(void) {
    jp_control_stop();
    if (atomic_load(&is_ours))
        jitprof_stop();
}

JP_AT_LOAD(prepare_host) {
    jp_os_at_exit(stop_at_exit);
}

int jitprof_define_function(uint64_t id, const char *name, const char *file, int line) {
    jp_jumps_watch_new_libraries(); /* one of them may be about to push it */
    return jp_function_define(id, (jp_function){name, file, line}, jp_recorder_add);
}
