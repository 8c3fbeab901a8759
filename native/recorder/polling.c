#include "recorder/polling.h"

#include "base/hash_table.h"
#include "os/fork.h"
#include "os/os.h"
#include "recorder/named_stack.h"

/* About 25 MB. After that, samples are counted under one stack with no frames. */
enum { MOST_FRAMES = 200000 };

typedef struct {
    jp_buffer stacks; /* of jp_named_stack */
    jp_table places;  /* from a thread and its stack's number to a place in `stacks`, plus one */
    size_t frames;
} batch;

static batch waiting; /* under JP_LOCK_POLLING */

JP_ZERO_ON_FORK(waiting);

/* Number 0 stands for a stack with no frames. */
static void keep(const jp_sample *sample, uint32_t stack_number, uint64_t period_ns) {
    bool has_room = stack_number && waiting.frames < MOST_FRAMES;
    uint32_t count = (uint32_t)(waiting.stacks.size / sizeof(jp_named_stack));
    uint32_t place = jp_table_intern(&waiting.places, has_room ? sample->thread : 0,
                                     has_room ? stack_number : 0, count + 1);
    if (place > count) {
        jp_named_stack named = {.stack.state = "unknown"};
        if (has_room)
            jp_named_stack_make(sample, &named);
        waiting.frames += sample->count;
        jp_buffer_add(&waiting.stacks, &named, sizeof named);
        if (waiting.stacks.failed) {
            jp_named_stack_deliver(&named, 0, NULL, NULL);
            return;
        }
    }
    jitprof_stack *stack = &((jp_named_stack *)waiting.stacks.bytes)[place - 1].stack;
    stack->samples++;
    stack->seconds += (double)sample->periods * (double)period_ns * 1e-9;
}

void jp_polling_add(const jp_encoder *encoder, const jp_sample *sample, uint32_t node) {
    jp_os_lock(JP_LOCK_POLLING);
    keep(sample, node == encoder->overflow_node ? 0 : node, encoder->period_ns);
    jp_os_unlock(JP_LOCK_POLLING);
}

uint64_t jp_polling_take(jitprof_stack_callback callback, void *data) {
    jp_os_lock(JP_LOCK_POLLING);
    batch taken = waiting;
    waiting = (batch){0};
    jp_os_unlock(JP_LOCK_POLLING);

    uint64_t samples = 0;
    JP_FOR_EACH(jp_named_stack, named, &taken.stacks) {
        samples += named->stack.samples;
        jp_named_stack_deliver(named, 0, callback, data);
    }
    jp_buffer_free(&taken.stacks);
    jp_table_free(&taken.places);
    return samples;
}
