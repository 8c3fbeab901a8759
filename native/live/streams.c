#include "live/streams.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/binding.h"
#include "base/records.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/worker.h"

enum {
    MOST_TAPS = 8,
    HIGHEST_RATE = 20000,
    LARGEST_REPLY = 4 << 20,
    CLIENTS_OPTIONS = JP_IN_WALL_MODE | JP_WITH_MEMORY | JP_ROLL_CALL | JP_HOLDERS,
    /* A thread that runs has had a sample by then, unless it blocks the signal. */
    ROLL_CALL_NS = JP_NS_PER_SECOND,
};

static const uint64_t LEASE_NS = 5ull * JP_NS_PER_SECOND;

typedef struct {
    jp_sink *sink; /* NULL if the place is free; changing it takes JP_LOCK_RECORDS */
    uint32_t id;
    bool is_stopped;
    uint64_t heard_at, kept_from;
} tap;

static tap taps[MOST_TAPS];
static uint32_t last_id;

/* What a client must know of things that happened before it came, such as threads' names. */
typedef struct {
    uint64_t key;
    jp_buffer record;
} standing_record;

static jp_buffer standing; /* under JP_LOCK_RECORDS */

static standing_record *standing_end(void) {
    return (standing_record *)(standing.bytes + standing.size);
}

static void drop_standing(uint64_t key) {
    for (standing_record *each = (void *)standing.bytes; each && each < standing_end(); each++) {
        if (each->key == key) {
            jp_buffer_free(&each->record);
            *each = standing_end()[-1];
            standing.size -= sizeof *each;
        }
    }
}

void jp_streams_set_record(uint64_t key, uint16_t tag, const uint8_t *payload, size_t size) {
    standing_record kept = {.key = key};
    if (size)
        jp_record_add(&kept.record, tag, payload, size);
    bool is_wanted = size && !kept.record.failed;
    jp_os_lock(JP_LOCK_RECORDS);
    drop_standing(key);
    for (tap *each = taps; is_wanted && each < taps + MOST_TAPS; each++)
        if (each->sink && !each->sink->is_closed)
            jp_buffer_add(&each->sink->added, kept.record.bytes, kept.record.size);
    if (is_wanted)
        jp_buffer_add(&standing, &kept, sizeof kept);
    if (!is_wanted || standing.failed)
        jp_buffer_free(&kept.record);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void set_sink(tap *tap, jp_sink *sink) {
    jp_os_lock(JP_LOCK_RECORDS);
    tap->sink = sink;
    for (standing_record *each = (void *)standing.bytes; sink && each && each < standing_end();
         each++)
        jp_buffer_add(&sink->added, each->record.bytes, each->record.size);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void stop(tap *tap) {
    if (tap->is_stopped)
        return;
    jp_os_lock(JP_LOCK_CONTROL);
    jp_worker_remove(tap->sink);
    jp_os_unlock(JP_LOCK_CONTROL);
    tap->is_stopped = true;
}

static void close_tap(tap *tap) {
    jp_sink *sink = tap->sink;
    stop(tap);
    set_sink(tap, NULL);
    jp_sink_free(sink);
}

static enum jp_status fail(int error, jp_buffer *cause) {
    const char *text = jp_recorder_cause(error);
    jp_buffer_add(cause, text, strlen(text));
    return JP_FAILED;
}

static bool makes_sense(uint32_t options, uint32_t rate) {
    if (options & JP_HOLDERS)
        return options == JP_HOLDERS && rate == 0;
    return !(options & ~(uint32_t)CLIENTS_OPTIONS) && rate > 0 && rate <= HIGHEST_RATE &&
           (options == JP_ROLL_CALL || !(options & JP_ROLL_CALL));
}

enum jp_status jp_taps_open(uint32_t options, uint32_t rate, uint32_t *id, jp_buffer *cause) {
    if (!makes_sense(options, rate))
        return JP_NOT_UNDERSTOOD;
    tap *place = taps;
    while (place < taps + MOST_TAPS && place->sink)
        place++;
    if (place == taps + MOST_TAPS)
        return JP_TOO_MANY_STREAMS;
    jp_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return fail(ENOMEM, cause);
    sink->rate = rate;
    sink->options = options;
    sink->limit_ns = options & JP_ROLL_CALL ? ROLL_CALL_NS : 0;
    set_sink(place, sink);
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = jp_worker_add(sink);
    jp_os_unlock(JP_LOCK_CONTROL);
    place->is_stopped = error != 0;
    if (error) {
        close_tap(place);
        return error == JP_NOT_TRACKING ? JP_TRACKS_NO_MEMORY : fail(error, cause);
    }
    place->id = *id = ++last_id;
    place->kept_from = 0;
    place->heard_at = jp_os_monotonic_ns();
    return JP_DONE;
}

static tap *find(uint32_t id) {
    for (tap *each = taps; each < taps + MOST_TAPS; each++) {
        if (each->sink && each->id == id) {
            each->heard_at = jp_os_monotonic_ns();
            return each;
        }
    }
    return NULL;
}

/* Under JP_LOCK_RECORDS. Bytes are kept until the client says that it has them, since a reply may
 * be cut off. */
static enum jp_status read_kept(tap *tap, uint64_t offset, jp_buffer *bytes, uint32_t *is_last) {
    jp_buffer *kept = &tap->sink->kept;
    uint64_t taken = offset - tap->kept_from;
    if (offset < tap->kept_from || taken > kept->size)
        return JP_NOT_UNDERSTOOD;
    kept->size -= taken;
    if (taken)
        memmove(kept->bytes, kept->bytes + taken, kept->size);
    tap->kept_from = offset;
    bool has_failed = tap->sink->is_closed && tap->sink->error;
    if (has_failed && !kept->size)
        return fail(tap->sink->error, bytes);
    size_t size = kept->size < LARGEST_REPLY ? kept->size : LARGEST_REPLY;
    jp_buffer_add(bytes, kept->bytes, size);
    *is_last = tap->sink->is_closed && !has_failed && size == kept->size;
    return JP_DONE;
}

enum jp_status jp_taps_read(uint32_t id, uint64_t offset, jp_buffer *bytes, uint32_t *is_last) {
    tap *tap = find(id);
    if (!tap)
        return JP_NO_SUCH_STREAM;
    jp_os_lock(JP_LOCK_RECORDS);
    enum jp_status status = read_kept(tap, offset, bytes, is_last);
    jp_os_unlock(JP_LOCK_RECORDS);
    return status;
}

enum jp_status jp_taps_stop(uint32_t id) {
    tap *tap = find(id);
    if (tap)
        stop(tap);
    return tap ? JP_DONE : JP_NO_SUCH_STREAM;
}

enum jp_status jp_taps_close(uint32_t id) {
    tap *tap = find(id);
    if (tap)
        close_tap(tap);
    return JP_DONE;
}

bool jp_taps_are_open(void) {
    for (tap *each = taps; each < taps + MOST_TAPS; each++)
        if (each->sink)
            return true;
    return false;
}

void jp_taps_close_abandoned(void) {
    for (tap *each = taps; each < taps + MOST_TAPS; each++)
        if (each->sink && jp_os_monotonic_ns() - each->heard_at > LEASE_NS)
            close_tap(each);
}

void jp_taps_close_all(void) {
    for (tap *each = taps; each < taps + MOST_TAPS; each++)
        if (each->sink)
            close_tap(each);
}

static void forget_parent(void) {
    memset(taps, 0, sizeof taps);
    standing = (jp_buffer){0};
}

JP_CALL_ON_FORK(forget_parent);
