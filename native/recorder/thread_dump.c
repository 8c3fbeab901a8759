#include "recorder/thread_dump.h"

#include "clocks/clock.h"
#include "os/os.h"
#include "os/other_threads.h"
#include "recorder/blocked_threads.h"

static size_t missing_count(const jp_roll_call *call) {
    return call->missing.size / sizeof(uint32_t);
}

static uint32_t *missing(const jp_roll_call *call) {
    return (uint32_t *)call->missing.bytes;
}

/* With node 0, the thread has ended. */
static void tick_off(jp_roll_call *call, size_t index, uint32_t node) {
    if (node)
        jp_encoder_add(call->encoder, missing(call)[index], node, jp_os_monotonic_ns(), 1);
    missing(call)[index] = missing(call)[missing_count(call) - 1];
    call->missing.size -= sizeof(uint32_t);
}

void jp_roll_call_begin(jp_roll_call *call, jp_encoder *encoder) {
    call->encoder = encoder;
    uint32_t thread;
    for (size_t i = 0; (thread = jp_clock_thread_at(i)); i++)
        jp_buffer_add(&call->missing, &thread, sizeof thread);
    jp_roll_call_look(call);
}

void jp_roll_call_read(jp_roll_call *call, const jp_sample *sample) {
    for (size_t i = missing_count(call); i-- > 0;)
        if (missing(call)[i] == sample->thread)
            tick_off(call, i, jp_encoder_node_of(call->encoder, sample));
}

void jp_roll_call_look(jp_roll_call *call) {
    for (size_t i = missing_count(call); i-- > 0;) {
        uint32_t thread = missing(call)[i];
        uint64_t cpu_ns = jp_other_cpu_ns(thread);
        uint32_t node =
            cpu_ns ? jp_sleepers_look(call->encoder, thread, cpu_ns, &(jp_bookmark){0}) : 0;
        if (node || !cpu_ns)
            tick_off(call, i, node);
    }
}

bool jp_roll_call_is_complete(const jp_roll_call *call) {
    return missing_count(call) == 0;
}

void jp_roll_call_end(jp_roll_call *call) {
    _Alignas(jp_sample) uint8_t bytes[sizeof(jp_sample) + sizeof(jp_frame)];
    jp_sample *unseen = (jp_sample *)bytes;
    while (missing_count(call)) {
        *unseen = (jp_sample){.thread = missing(call)[0], .count = 1};
        unseen->frames[0] = (jp_frame){.offset = JP_GAP_NOT_SEEN, .kind = JP_FRAME_GAP};
        tick_off(call, 0, jp_encoder_node_of(call->encoder, unseen));
    }
    jp_buffer_free(&call->missing);
}
