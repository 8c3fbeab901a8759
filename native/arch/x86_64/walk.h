/* The machine's state at each instruction of a function, found by following its control flow. */
#ifndef JP_ARCH_X86_64_WALK_H
#define JP_ARCH_X86_64_WALK_H

#include "arch/x86_64/machine.h"

typedef struct {
    const uint8_t *code;
    size_t size;
    uint32_t *state_at;  /* for each byte, an index into states; 0 if no path leads there */
    jp_machine *states;  /* shared by instructions and never changed */
    bool returns;        /* some return finds rsp where the entry left it */
    bool returns_astray; /* some return does not, so the code is not an ordinary function */
} jp_walk;

/* Fails when out of memory. Either way the caller must call jp_walk_free. Not for handlers. */
bool jp_walk_function(jp_walk *walk, const uint8_t *code, size_t size);
void jp_walk_free(jp_walk *walk);

/* The state before the instruction at offset, or NULL. */
static inline const jp_machine *jp_walk_state(const jp_walk *walk, size_t offset) {
    bool reached = offset < walk->size && walk->state_at[offset] != 0;
    return reached ? &walk->states[walk->state_at[offset]] : NULL;
}

#endif
