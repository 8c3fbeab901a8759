/* How an interpreter adds its own frames to a sample. The core knows none by name. */
#ifndef JP_SAMPLING_INTERPRETER_H
#define JP_SAMPLING_INTERPRETER_H

#include "sampling/ring.h"
#include "unwind/guest_frames.h"

/* The interpreter's global lock at one moment. */
typedef struct {
    uintptr_t last_holder; /* named as in jp_guest_stack; 0 if there is no such lock */
    bool is_held;
} jp_lock_state;

/* What a stack is taken for. Each goes to readers of its own, so code is defined once for each.
 * Snapshots are taken one at a time, and so are blocked threads' stacks. */
enum jp_purpose { JP_FOR_SAMPLE, JP_FOR_SNAPSHOT, JP_FOR_BLOCKED };

/* Where the interpreter defines a new code id, with the whole payload of its record. */
typedef struct {
    jp_ring *ring;
    enum jp_purpose purpose;
} jp_definitions;

/* Where a thread's interpreted frames begin. It holds while the thread stays in one native call. */
typedef struct {
    const void *thread, *newest;            /* the interpreter's own */
    uintptr_t readable_start, readable_end; /* memory of those frames that needs no checks */
} jp_interpreter_position;

/* One walk's progress through the interpreter's native frames. Set the first two fields. */
typedef struct {
    const jp_interpreter_position *position; /* NULL for the calling thread */
    uintptr_t leaf_address;
    const void *thread, *next, *passed; /* the interpreter's own */
    size_t links_followed;
} jp_resume_cursor;

/* A native frame of the interpreter's, from which a walk that has stopped can go on. */
typedef struct {
    jp_position at;
    const jp_region *code; /* if the walk stopped in code that this frame generated and called */
} jp_resume_point;

typedef struct {
    /* Handler-safe */

    /* Adds the interrupted thread's frames to `stack`, each anchored in a frame of `walk`. */
    void (*read)(const jp_walk *walk, jp_memory *memory, const jp_definitions *definitions,
                 jp_guest_stack *stack);

    /* The same for another thread, which is stopped at `position`. */
    void (*read_from)(const jp_interpreter_position *position, const jp_walk *walk,
                      jp_memory *memory, const jp_definitions *definitions, jp_guest_stack *stack);

    /* If the code at `address` is a copy of the interpreter's own, the address in the original; or
     * else 0. */
    uintptr_t (*original_of)(uintptr_t address, jp_memory *memory);

    /* Finds the nearest point above where the walk has stopped. False if there is none. */
    bool (*find_resume_point)(jp_resume_cursor *cursor, const jp_walk *walk, jp_memory *memory,
                              jp_resume_point *found);

    /* For a thread of the program's, outside a handler */

    jp_interpreter_position (*position)(void);

    /* A hash of the calling thread's frames, or 0 if one of them is not defined yet. */
    uint64_t (*hash_frames)(void);

    /* For the worker */

    /* Has all code defined again, for a recording that begins. */
    void (*forget_definitions)(void);

    /* Call the first before each blocked thread is read. The second gives its position; `last` is
     * that of last time, or zeroed. The third forgets what was defined for blocked threads. */
    void (*before_blocked)(void);
    jp_interpreter_position (*find_blocked)(uint32_t thread, const jp_interpreter_position *last,
                                            jp_page_copies *copies);
    void (*forget_blocked)(void);

    /* Whether an address that a thread waits on is part of the global lock. */
    bool (*is_its_lock)(uintptr_t awaited);
    jp_lock_state (*lock_state)(void);
} jp_interpreter;

/* Call it once. `interpreter` must never be freed. */
JP_EXPORT void jp_interpreter_set(const jp_interpreter *interpreter);

/* NULL in a process without one. Handler-safe. */
const jp_interpreter *jp_interpreter_get(void);

/* Takes a walk that has stopped as far as the interpreter can lead it. Frames that it has to skip
 * become one step, a gap. `position` is NULL for the calling thread. Handler-safe.
 */
void jp_resume_walk(jp_unwinder *unwinder, const jp_interpreter_position *position,
                    jp_memory *memory, jp_walk *walk);

/* The empty regions of such steps, by the reason for which a walk can stop. */
extern const jp_region jp_resume_gaps[JP_GAP_NATIVE_FRAMES + 1];

/* JP_GAP_NONE for any other step. */
static inline enum jp_gap jp_resume_gap_of(const jp_step *step) {
    uintptr_t distance = (uintptr_t)step->region - (uintptr_t)jp_resume_gaps;
    return distance < sizeof jp_resume_gaps ? distance / sizeof(jp_region) : JP_GAP_NONE;
}

#endif
