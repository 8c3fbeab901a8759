#include "recorder/blocked_threads.h"

#include "os/os.h"

#ifdef JP_SUSPENDS /* a suspended thread is read in place */
#define jp_os_copy_begin()
#define jp_os_copy_end()
#else
#include "os/proc_linux.h"
#endif

static jp_inspection *inspection; /* from the open to the close */

bool jp_blocked_open(void) {
    if (!(inspection = jp_pages_map(sizeof *inspection)))
        return false;
    inspection->idle = jitprof_state_named("idle");
    inspection->awaits_lock = jitprof_state_named("gil");
    jp_os_copy_begin();
    return true;
}

void jp_blocked_close(void) {
    jp_os_copy_end();
    jp_pages_unmap(inspection, sizeof *inspection);
}

typedef struct {
    jp_encoder *encoder;
    uint32_t node;
} result;

static void encode(void *context, uint32_t tag, const void *message, size_t size) {
    result *result = context;
    if (tag == JP_TAG_SAMPLES)
        result->node = jp_encoder_node_of(result->encoder, message);
    else
        jp_encoder_read(result->encoder, tag, message, size);
}

uint32_t jp_blocked_inspect(jp_encoder *encoder, uint32_t thread, uint64_t cpu_ns,
                            jp_interpreter_position *position) {
    if (inspection->last_encoder != encoder && jp_interpreter_get())
        jp_interpreter_get()->forget_blocked();
    inspection->last_encoder = encoder;
    inspection->thread = thread;
    inspection->cpu_ns = cpu_ns;
    inspection->position = position;
    jp_blocked_record(inspection);
    result result = {encoder, 0};
    jp_ring_drain(&inspection->slot.ring, encode, &result);
    return result.node;
}
