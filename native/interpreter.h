/* How an interpreter adds its own frames to a sample. The core knows none by name. */
#ifndef JP_INTERPRETER_H
#define JP_INTERPRETER_H

#include "ring.h"
#include "unwind.h"

typedef struct {
    uint64_t code;    /* an id that the interpreter has defined */
    uintptr_t anchor; /* an address inside the native frame that runs this one */
    uint32_t offset;
} jp_guest_frame;

typedef struct {
    jp_guest_frame *frames; /* leaf first */
    size_t capacity, count;
    enum jp_gap doubt; /* why they may not be the whole truth */
} jp_guest_stack;

typedef struct {
    /* Called before each recording, once the libraries are registered. Earlier definitions are
     * gone by then. */
    void (*prepare)(void);

    /* Called in the handler, on the interrupted thread. It defines a new code id by putting the
     * whole payload of its record into `definitions`. */
    void (*read)(const jp_walk *walk, jp_memory *memory, jp_ring *definitions,
                 jp_guest_stack *stack);
} jp_interpreter;

/* Only while nothing records. `interpreter` must never be freed. */
JP_EXPORT void jp_sampler_set_interpreter(const jp_interpreter *interpreter);

#endif
