/* Each call of the evaluation loop keeps its anchor at the same place in its native frame, and
 * saves every register that its callers need. So a walk can start again from any anchor.
 *
 *     +----------------+ <- the caller's stack pointer
 *     |      ...       | <- the frame pointer, in a build that keeps one, is a fixed way off too
 *     |     anchor     |
 *     |      ...       |
 *     +----------------+ <- the loop's stack pointer
 */
#include "runtimes/cpython/versions.h"

#include "arch/capture.h"
#include "os/os.h"
#include "registry/registry.h"
#include "runtimes/cpython/resume_points.h"

enum { MOST_LINKS = 1 << 15 }; /* bounds a chain that loops */

/* Set before any handler can ask. */
static struct {
    uintptr_t call; /* any call in the loop, for its unwind rule; 0 if nothing was measured */
    uintptr_t below_anchor, fp_from_anchor;
} loop;

static bool begin_cursor(jp_resume_cursor *cursor) {
    if (cursor->position) {
        cursor->thread = cursor->position->thread;
        cursor->next = cursor->position->newest;
    } else if ((cursor->thread = jp_thread_state_find(cursor->leaf_address))) {
        cursor->next = start_of_chain((const PyThreadState *)cursor->thread);
    }
    return cursor->thread != NULL;
}

#if JP_HAS_CFRAMES

static const void *next_anchor(jp_resume_cursor *cursor, jp_memory *memory) {
    const PyThreadState *state = cursor->thread;
    const void *anchor = cursor->next;
    const _PyCFrame *cframe = jp_view_aligned(memory, anchor, sizeof *cframe);
    /* A greenlet begins with one that runs no frame, and is in no loop. */
    if (anchor == &state->root_cframe || !cframe || !cframe->current_frame ||
        ++cursor->links_followed > MOST_LINKS)
        return NULL;
    cursor->next = cframe->previous;
    return anchor;
}

#else

static const void *next_anchor(jp_resume_cursor *cursor, jp_memory *memory) {
    while (++cursor->links_followed <= MOST_LINKS) {
        const void *link = cursor->next;
        const _PyInterpreterFrame *frame =
            jp_view_aligned(memory, link, offsetof(_PyInterpreterFrame, localsplus));
        /* From 3.15 the chain ends in an entry frame of the thread's own, which is in no loop. */
        if (!frame || (PY_VERSION_HEX >= 0x030F0000 && !frame->previous))
            break;
        cursor->next = frame->previous;
        if (is_entry_frame(frame))
            return link;
    }
    return NULL;
}

#endif

bool jp_resume_points_find(jp_resume_cursor *cursor, const jp_walk *walk, jp_memory *memory,
                           jp_resume_point *found) {
    if (!loop.call || (!cursor->thread && !begin_cursor(cursor)))
        return false;
    for (const void *anchor; (anchor = next_anchor(cursor, memory));) {
        const void *inner = cursor->passed;
        cursor->passed = anchor;
        uintptr_t sp = (uintptr_t)anchor - loop.below_anchor;
        if (sp <= walk->stop.sp)
            continue;
        uintptr_t fp = (uintptr_t)anchor + loop.fp_from_anchor;
        *found = (jp_resume_point){.at = {loop.call, sp, fp, .has_fp = true}};
        if (walk->end == JP_GAP_UNKNOWN_CODE)
            found->code = jp_jit_recognise(&walk->stop, sp, cursor->thread, inner, memory);
        return true;
    }
    return false;
}

/* Walks one frame at a time, since a walk tells the frame pointer only where it stops. */
static void measure_loop(jp_unwinder *unwinder, const jp_registers *registers, jp_memory *memory,
                         uintptr_t anchor) {
    jp_step steps[32];
    jp_walk walk = {.steps = steps, .capacity = 1};
    jp_unwind(unwinder, registers, memory, &walk);
    while (walk.end == JP_GAP_TOO_DEEP && walk.capacity < JP_COUNT(steps)) {
        jp_position at = walk.stop;
        walk.capacity++;
        jp_unwind(unwinder, registers, memory, &walk);
        if (jp_extent_holds((jp_extent){at.sp, walk.stop.sp}, anchor)) {
            loop.call = at.address;
            loop.below_anchor = anchor - at.sp;
            loop.fp_from_anchor = at.fp - anchor;
            return;
        }
    }
}

void jp_resume_points_measure(void) {
    jp_unwinder *unwinder = jp_pages_map(sizeof *unwinder);
    if (!unwinder)
        return;
    jp_memory memory = {.own = &(jp_stack){0}, .probe = jp_os_is_readable};
    const PyThreadState *state = PyThreadState_Get();
    jp_resume_cursor cursor = {.thread = state, .next = start_of_chain(state)};
    jp_registers registers;
    jp_registers_capture(&registers);
    unsigned ticket = jp_registry_enter();
    measure_loop(unwinder, &registers, &memory, (uintptr_t)next_anchor(&cursor, &memory));
    jp_registry_leave(ticket);
    jp_pages_unmap(unwinder, sizeof *unwinder);
    jp_jit_prepare();
}
