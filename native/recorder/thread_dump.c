#include "recorder/thread_dump.h"

#include "clocks/clock.h"
#include "os/os.h"
#include "os/other_threads.h"
#include "recorder/blocked_threads.h"

typedef struct {
    jp_sink sink;
    jp_buffer missing; /* the ids of the threads that have no stack yet */
} thread_dump;

static size_t missing_count(const jp_sink *sink) {
    return ((const thread_dump *)sink)->missing.size / sizeof(uint32_t);
}

static uint32_t *missing(jp_sink *sink) {
    return (uint32_t *)((thread_dump *)sink)->missing.bytes;
}

/* With node 0, the thread has ended. */
static void give_stack(jp_sink *sink, size_t index, uint32_t node) {
    if (node)
        jp_encoder_add(&sink->encoder, missing(sink)[index], node, jp_os_monotonic_ns(), 1);
    missing(sink)[index] = missing(sink)[missing_count(sink) - 1];
    ((thread_dump *)sink)->missing.size -= sizeof(uint32_t);
}

static int open_dump(jp_sink *sink) {
    for (size_t i = 0; i < jp_clock_thread_count(); i++)
        jp_buffer_add_number(&((thread_dump *)sink)->missing, jp_clock_thread_at(i),
                             sizeof(uint32_t));
    return jp_sink_start(sink);
}

static void read_sample(jp_sink *sink, const jp_sample *sample) {
    for (size_t i = missing_count(sink); i-- > 0;)
        if (missing(sink)[i] == sample->thread)
            give_stack(sink, i, jp_encoder_node_of(&sink->encoder, sample));
}

static void inspect(jp_sink *sink) {
    for (size_t i = missing_count(sink); i-- > 0;) {
        uint32_t thread = missing(sink)[i];
        uint64_t cpu_ns = jp_other_cpu_ns(thread);
        jp_interpreter_position position = {0};
        uint32_t node = cpu_ns ? jp_blocked_inspect(&sink->encoder, thread, cpu_ns, &position) : 0;
        if (node || !cpu_ns)
            give_stack(sink, i, node);
    }
}

static bool is_complete(const jp_sink *sink) {
    return missing_count(sink) == 0;
}

/* At the end, the threads that are still missing get a gap for a stack. */
static int write_dump(jp_sink *sink) {
    _Alignas(jp_sample) uint8_t bytes[sizeof(jp_sample) + sizeof(jp_frame)];
    jp_sample *unseen = (jp_sample *)bytes;
    while (sink->has_ended && missing_count(sink)) {
        *unseen = (jp_sample){.thread = missing(sink)[0], .count = 1};
        unseen->frames[0] = (jp_frame){.offset = JP_GAP_NOT_SEEN, .kind = JP_FRAME_GAP};
        give_stack(sink, 0, jp_encoder_node_of(&sink->encoder, unseen));
    }
    return jp_sink_write_to_memory(sink);
}

static void end_dump(jp_sink *sink, bool is_asked) {
    (void)is_asked;
    jp_buffer_free(&((thread_dump *)sink)->missing);
}

jp_sink *jp_thread_dump_new(void) {
    static const jp_sink_ops ops = {.rate_claim = JP_RAISES_RATE,
                                    .open = open_dump,
                                    .write = write_dump,
                                    .read = read_sample,
                                    .inspect = inspect,
                                    .is_complete = is_complete,
                                    .end = end_dump};
    jp_sink *sink = jp_sink_new(&ops, sizeof(thread_dump));
    if (sink) /* a thread that runs has had a sample by then, unless it blocks the signal */
        sink->limit_ns = JP_NS_PER_SECOND;
    return sink;
}
