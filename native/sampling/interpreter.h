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

/* Each has definitions of its own. There is one snapshot at a time, and one look at a sleeper. */
enum jp_occasion { JP_FOR_SAMPLE, JP_FOR_SNAPSHOT, JP_FOR_SLEEPER };

/* Where the interpreter defines a new code id, with the whole payload of its record. */
typedef struct {
    jp_ring *ring;
    enum jp_occasion occasion;
} jp_definitions;

/* Where a thread's interpreted frames begin. It holds while the thread stays in one native call. */
typedef struct {
    const void *thread, *newest;
    uintptr_t readable_start, readable_end;
} jp_bookmark;

/* One walk's progress through the interpreter's native frames. Set the first two fields. */
typedef struct {
    const jp_bookmark *bookmark; /* NULL for the calling thread */
    uintptr_t leaf_address;
    const void *thread, *next, *passed; /* the interpreter's own */
    size_t links_followed;
} jp_trail;

/* A native frame of the interpreter's, from which a walk that has stopped can go on. */
typedef struct {
    jp_position at;
    const jp_region *code; /* if the walk stopped in code that this frame generated and called */
} jp_foothold;

typedef struct {
    /* Called as each recording begins, which has none of the earlier definitions. */
    void (*prepare)(void);

    /* Called in the handler, on the interrupted thread. */
    void (*read)(const jp_walk *walk, jp_memory *memory, const jp_definitions *definitions,
                 jp_guest_stack *stack);

    /* The first is for the calling thread, outside a handler. The second may run in any thread's.
     */
    jp_bookmark (*bookmark)(void);
    void (*read_from)(const jp_bookmark *bookmark, const jp_walk *walk, jp_memory *memory,
                      const jp_definitions *definitions, jp_guest_stack *stack);

    /* Both are for a walk that has stopped, and handler-safe. If the code at `address` is a copy of
     * the interpreter's own, the first gives the address in the original, and otherwise 0. */
    uintptr_t (*original_of)(uintptr_t address, jp_memory *memory);
    bool (*find_foothold)(jp_trail *trail, const jp_walk *walk, jp_memory *memory,
                          jp_foothold *found);

    /* The rest is for the worker. `last` is the thread's bookmark of last time, or zeroed. */
    void (*before_sleeper)(void);
    jp_bookmark (*find_sleeper)(uint32_t thread, const jp_bookmark *last, jp_page_copies *mirror);
    void (*forget_sleepers)(void); /* the last one woke, so what was read of it may be torn */
    bool (*is_its_lock)(uintptr_t awaited);
    jp_lock_state (*lock_state)(void);
} jp_interpreter;

/* `interpreter` must never be freed. */
JP_EXPORT void jp_sampler_set_interpreter(const jp_interpreter *interpreter);

#endif
