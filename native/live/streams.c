#include "live/streams.h"

#include <errno.h>
#include <string.h>

#include "base/records.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/heap_sink.h"
#include "recorder/recorder.h"
#include "recorder/thread_dump.h"
#include "recorder/worker.h"

enum { MOST_STREAMS = 8, LARGEST_REPLY = 4 << 20 };

static const uint64_t LEASE_NS = 5ull * JP_NS_PER_SECOND;

typedef struct {
    jp_sink *sink; /* NULL if the place is free; changing it takes JP_LOCK_RECORDS */
    uint32_t id;
    bool is_stopped;    /* the worker has handed the sink back */
    uint64_t used_at;   /* when its lease was last renewed */
    uint64_t kept_from; /* the offset in the stream of the sink's first kept byte */
} stream;

typedef struct {
    uint64_t key;
    jp_buffer record;
} keyed_record;

static struct {
    stream all[MOST_STREAMS];
    uint32_t last_id;
    jp_buffer records; /* of keyed_record, for each new stream; under JP_LOCK_RECORDS */
} streams;

JP_ZERO_ON_FORK(streams);

/* Records for every stream */

static void remove_record(uint64_t key) {
    JP_FOR_EACH(keyed_record, each, &streams.records) {
        if (each->key == key) {
            jp_buffer_free(&each->record);
            streams.records.size -= sizeof *each;
            *each = *(keyed_record *)(streams.records.bytes + streams.records.size);
            return;
        }
    }
}

void jp_streams_set_record(uint64_t key, uint16_t tag, const uint8_t *payload, size_t size) {
    keyed_record fresh = {.key = key};
    if (size)
        jp_record_add(&fresh.record, tag, payload, size);
    bool is_wanted = size && !fresh.record.failed;
    jp_os_lock(JP_LOCK_RECORDS);
    remove_record(key);
    for (stream *each = streams.all; is_wanted && each < streams.all + MOST_STREAMS; each++)
        if (each->sink && !each->sink->is_closed)
            jp_buffer_add(&each->sink->added, fresh.record.bytes, fresh.record.size);
    if (is_wanted)
        jp_buffer_add(&streams.records, &fresh, sizeof fresh);
    if (!is_wanted || streams.records.failed)
        jp_buffer_free(&fresh.record);
    jp_os_unlock(JP_LOCK_RECORDS);
}

static void set_sink(stream *stream, jp_sink *sink) {
    jp_os_lock(JP_LOCK_RECORDS);
    stream->sink = sink;
    JP_FOR_EACH(keyed_record, each, &streams.records)
        if (sink)
            jp_buffer_add(&sink->added, each->record.bytes, each->record.size);
    jp_os_unlock(JP_LOCK_RECORDS);
}

/* Sinks */

static int open_sink(jp_sink *sink) {
    return sink->with_memory && !jp_heap_is_open() ? JP_NOT_TRACKING : jp_sink_start(sink);
}

static bool is_valid(uint32_t options, uint32_t rate) {
    if (options == JP_OPTION_HEAP_DUMP)
        return rate == 0;
    return rate > 0 && rate <= JP_HIGHEST_RATE &&
           (options == JP_OPTION_THREAD_DUMP ||
            !(options & ~(uint32_t)(JP_OPTION_WALL | JP_OPTION_MEMORY)));
}

static jp_sink *new_sink(uint32_t options, uint32_t rate) {
    static const jp_sink_ops ops = {.open = open_sink, .write = jp_sink_write_to_memory};
    jp_sink *sink = options == JP_OPTION_HEAP_DUMP     ? jp_heap_dump_new()
                    : options == JP_OPTION_THREAD_DUMP ? jp_thread_dump_new()
                                                       : jp_sink_new(&ops, sizeof *sink);
    if (sink) {
        sink->rate = rate;
        sink->in_wall_mode = options & JP_OPTION_WALL;
        sink->with_memory = options & JP_OPTION_MEMORY;
    }
    return sink;
}

/* The verbs */

static void stop(stream *stream) {
    if (stream->is_stopped)
        return;
    jp_os_lock(JP_LOCK_CONTROL);
    jp_worker_remove(stream->sink);
    jp_os_unlock(JP_LOCK_CONTROL);
    stream->is_stopped = true;
}

static void close_stream(stream *stream) {
    jp_sink *sink = stream->sink;
    stop(stream);
    set_sink(stream, NULL);
    jp_sink_free(sink);
}

static enum jp_status fail(int error, jp_buffer *bytes) {
    const char *cause = jp_recorder_cause(error);
    jp_buffer_add(bytes, cause, strlen(cause));
    return JP_FAILED;
}

static enum jp_status open_stream(const jp_request *request, jp_reply *reply, jp_buffer *bytes) {
    if (!is_valid(request->options, request->rate))
        return JP_NOT_UNDERSTOOD;
    stream *place = streams.all;
    while (place < streams.all + MOST_STREAMS && place->sink)
        place++;
    if (place == streams.all + MOST_STREAMS)
        return JP_TOO_MANY_STREAMS;
    jp_sink *sink = new_sink(request->options, request->rate);
    if (!sink)
        return fail(ENOMEM, bytes);
    set_sink(place, sink);
    jp_libraries_refresh();
    jp_os_lock(JP_LOCK_CONTROL);
    int error = jp_worker_add(sink);
    jp_os_unlock(JP_LOCK_CONTROL);
    place->is_stopped = error != 0;
    if (error) {
        close_stream(place);
        return error == JP_NOT_TRACKING ? JP_TRACKS_NO_MEMORY : fail(error, bytes);
    }
    place->id = reply->id = ++streams.last_id;
    place->kept_from = 0;
    place->used_at = jp_os_monotonic_ns();
    return JP_DONE;
}

/* Under JP_LOCK_RECORDS. Bytes are kept until the client says that it has them, since a reply may
 * be cut off. */
static enum jp_status read_kept(stream *stream, uint64_t offset, jp_reply *reply,
                                jp_buffer *bytes) {
    jp_sink *sink = stream->sink;
    jp_buffer *kept = &sink->kept;
    uint64_t taken = offset - stream->kept_from;
    if (offset < stream->kept_from || taken > kept->size)
        return JP_NOT_UNDERSTOOD;
    kept->size -= taken;
    if (taken)
        memmove(kept->bytes, kept->bytes + taken, kept->size);
    stream->kept_from = offset;
    bool has_failed = sink->is_closed && sink->error;
    if (has_failed && !kept->size)
        return fail(sink->error, bytes);
    size_t size = kept->size < LARGEST_REPLY ? kept->size : LARGEST_REPLY;
    jp_buffer_add(bytes, kept->bytes, size);
    reply->is_last = sink->is_closed && !has_failed && size == kept->size;
    return JP_DONE;
}

enum jp_status jp_streams_execute(const jp_request *request, jp_reply *reply, jp_buffer *bytes) {
    if (request->verb == JP_OPEN_STREAM)
        return open_stream(request, reply, bytes);
    stream *found = streams.all;
    while (found < streams.all + MOST_STREAMS && !(found->sink && found->id == request->id))
        found++;
    if (found == streams.all + MOST_STREAMS)
        return request->verb == JP_CLOSE_STREAM ? JP_DONE : JP_NO_SUCH_STREAM;
    found->used_at = jp_os_monotonic_ns();
    if (request->verb != JP_READ_STREAM) {
        (request->verb == JP_STOP_STREAM ? stop : close_stream)(found);
        return JP_DONE;
    }
    jp_os_lock(JP_LOCK_RECORDS);
    enum jp_status status = read_kept(found, request->offset, reply, bytes);
    jp_os_unlock(JP_LOCK_RECORDS);
    return status;
}

bool jp_streams_are_open(void) {
    for (stream *each = streams.all; each < streams.all + MOST_STREAMS; each++)
        if (each->sink)
            return true;
    return false;
}

void jp_streams_close_all(bool only_expired) {
    for (stream *each = streams.all; each < streams.all + MOST_STREAMS; each++)
        if (each->sink && (!only_expired || jp_os_monotonic_ns() - each->used_at > LEASE_NS))
            close_stream(each);
}
