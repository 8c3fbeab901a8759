/* A blocked thread may wake at any moment, free what is being read, and end. So its memory is read
 * from copies of its pages, and the result counts only if its CPU clock has stood still. */
#include "recorder/blocked_threads.h"

#include "os/other_threads_linux.h"

typedef struct {
    jp_inspection *inspection;
    jp_blocked_state wait;
} walk_args;

static void walk(void *context) {
    const walk_args *args = context;
    jp_inspection *inspection = args->inspection;
    jp_page_copies *pages = &inspection->pages;
    const jp_interpreter *interpreter = jp_interpreter_get();
    jp_sample head = {.thread = inspection->thread, .state = inspection->idle};
    jp_page_copies_clear(pages);
    if (interpreter) {
        interpreter->before_blocked();
        *inspection->position = interpreter->find_blocked(head.thread, inspection->position, pages);
        if (interpreter->is_its_lock(args->wait.awaited))
            head.state = inspection->awaits_lock;
    }
    intptr_t shift = jp_other_locals_shift(head.thread);
    /* It gets no task: this stack stands for the whole wait, and a launch may end meanwhile. */
    jp_segment segment = {.registers = &args->wait.registers,
                          .stack = &(jp_stack){0},
                          .copies = pages,
                          .position = inspection->position,
                          .guest =
                              shift ? jp_guest_mark_of_blocked(shift, pages) : (jp_guest_mark){0},
                          .task = &(jp_pool_task){0}};
    jp_sample_record(&inspection->slot, &segment, &head, JP_FOR_BLOCKED);
}

static void discard(void *context, uint32_t tag, const void *message, size_t size) {
    (void)context, (void)tag, (void)message, (void)size;
}

void jp_blocked_record(jp_inspection *inspection) {
    uint32_t thread = inspection->thread;
    walk_args args = {.inspection = inspection};
    if (!jp_other_read_blocked(thread, &args.wait))
        return;
    /* It need not enter the registry: only the worker itself frees regions during a recording. */
    jp_libraries_while_held(walk, &args);
    atomic_thread_fence(memory_order_acquire); /* the clock is read after all the rest */
    if (jp_other_cpu_ns(thread) == inspection->cpu_ns &&
        (jp_other_has_exact_clocks() || !jp_other_is_running(thread)))
        return;
    jp_ring_drain(&inspection->slot.ring, discard, NULL);
    if (jp_interpreter_get())
        jp_interpreter_get()->forget_blocked();
}
