/* A sleeper may wake at any moment, free what is being read, and end. So everything of its own is
 * read through a mirror, and the result counts only if its CPU clock has stood still throughout. */
#include "recorder/blocked_threads.h"

#include "os/os.h"
#include "os/other_threads_linux.h"
#include "os/page_copies.h"
#include "registry/registry.h"
#include "sampling/sample_slot.h"

static struct {
    jp_page_copies mirror;
    jp_lane lane;
    const jp_encoder *last_encoder; /* which has the definitions that the interpreter remembers */
} *workplace;

static jitprof_state idle, awaits_lock;

typedef struct {
    jp_encoder *encoder;
    uint32_t thread, node;
    jp_blocked_state sleep;
    jp_bookmark *bookmark;
} look;

bool jp_sleepers_open(void) {
    idle = jitprof_state_named("idle");
    awaits_lock = jitprof_state_named("gil");
    workplace = jp_pages_map(sizeof *workplace);
    if (workplace)
        jp_os_copy_begin();
    return workplace != NULL;
}

void jp_sleepers_close(void) {
    jp_os_copy_end();
    jp_pages_unmap(workplace, sizeof *workplace);
}

static void walk(void *context) {
    look *look = context;
    jp_page_copies *mirror = &workplace->mirror;
    const jp_interpreter *interpreter = jp_lane_interpreter();
    jp_sample head = {.thread = look->thread, .state = idle};
    jp_page_copies_clear(mirror);
    if (interpreter) {
        interpreter->before_sleeper();
        *look->bookmark = interpreter->find_sleeper(look->thread, look->bookmark, mirror);
        if (interpreter->is_its_lock(look->sleep.awaited))
            head.state = awaits_lock;
    }
    intptr_t shift = jp_other_locals_shift(look->thread);
    /* Its stack is used again while it sleeps, and a launch may end meanwhile: so it has no duty.
     */
    jp_part part = {.registers = &look->sleep.registers,
                    .stack = &(jp_stack){0},
                    .mirror = mirror,
                    .bookmark = look->bookmark,
                    .guest = shift ? jp_guest_mark_of_sleeper(shift, mirror) : (jp_guest_mark){0},
                    .duty = &(jp_duty){0}};
    jp_lane_record(&workplace->lane, &part, &head, JP_FOR_SLEEPER);
}

static void keep(void *context, uint32_t tag, const void *message, size_t size) {
    look *look = context;
    if (tag == JP_TAG_SAMPLES)
        look->node = jp_encoder_node_of(look->encoder, message);
    else
        jp_encoder_read(look->encoder, tag, message, size);
}

static void drop(void *context, uint32_t tag, const void *message, size_t size) {
    (void)context, (void)tag, (void)message, (void)size;
}

uint32_t jp_sleepers_look(jp_encoder *encoder, uint32_t thread, uint64_t cpu_ns,
                          jp_bookmark *bookmark) {
    look look = {.encoder = encoder, .thread = thread, .bookmark = bookmark};
    if (!jp_other_read_blocked(thread, &look.sleep))
        return 0;
    if (workplace->last_encoder != encoder && jp_lane_interpreter())
        jp_lane_interpreter()->forget_sleepers();
    workplace->last_encoder = encoder;
    /* It need not enter the registry: only the worker itself frees regions during a recording. */
    jp_libraries_while_held(walk, &look);
    atomic_thread_fence(memory_order_acquire); /* the clock is read after all the rest */
    bool has_slept_on = jp_other_cpu_ns(thread) == cpu_ns &&
                        (jp_other_has_exact_clocks() || !jp_other_is_running(thread));
    jp_ring_drain(&workplace->lane.ring, has_slept_on ? keep : drop, &look);
    if (!has_slept_on && jp_lane_interpreter())
        jp_lane_interpreter()->forget_sleepers();
    return look.node;
}
