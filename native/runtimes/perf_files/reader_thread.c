/* A runtime may go on writing its jitdump while nothing records, and only what has been read can be
 * freed.
 */
#include "arch/protection_keys.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "registry/registry.h"
#include "runtimes/perf_files/perf_files.h"

enum { REST_NS = 100000000 }; /* about 1 MB may be written in that time */

static struct {
    size_t writer_count; /* these two are under JP_LOCK_CONTROL */
    bool has_thread;
    _Atomic bool should_end; /* orders nothing */
} reader;
JP_ZERO_ON_FORK(reader);

static void keep_reading(void) {
    jp_keys_allow_reading();
    jp_own_answer(JP_JITDUMP_READER);
    for (bool has_searched = false;;) {
        jp_own_sleep(JP_JITDUMP_READER, REST_NS);
        if (atomic_load(&reader.should_end))
            return;
        if (!jp_registry_is_held()) { /* or the worker reads */
            jp_announced_catch_up(!has_searched);
            has_searched = true;
        }
    }
}

void jp_announced_add_writer(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    reader.writer_count++;
    if (!reader.has_thread) {
        atomic_store(&reader.should_end, false);
        reader.has_thread = jp_own_start(JP_JITDUMP_READER, NULL, keep_reading) == 0;
    }
    jp_os_unlock(JP_LOCK_CONTROL);
}

void jp_announced_remove_writer(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    if (reader.writer_count && --reader.writer_count == 0 && reader.has_thread) {
        atomic_store(&reader.should_end, true);
        jp_own_wake(JP_JITDUMP_READER);
        jp_own_join(JP_JITDUMP_READER);
        reader.has_thread = false;
    }
    jp_os_unlock(JP_LOCK_CONTROL);
}
