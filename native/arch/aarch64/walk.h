/* The machine's state at each instruction of a function, found by following its control flow. */
#ifndef JP_ARCH_AARCH64_WALK_H
#define JP_ARCH_AARCH64_WALK_H

#include "arch/aarch64/machine.h"
#include "base/buffer.h"

typedef struct {
    const uint8_t *code;
    size_t size;         /* of whole instructions */
    uint32_t *state_at;  /* for each instruction, 1 + an index into states; 0 if none leads there */
    jp_buffer states;    /* jp_machines, shared by instructions and never changed */
    bool returns;        /* some return finds sp where the entry left it */
    bool returns_astray; /* some return does not, so the code is not an ordinary function */
} jp_walk;

/* Fails when out of memory. Either way the caller must call jp_walk_free. Not for handlers. */
bool jp_walk_function(jp_walk *walk, const uint8_t *code, size_t size);
void jp_walk_free(jp_walk *walk);

/* The state before the instruction at offset, or NULL. */
static inline const jp_machine *jp_walk_state(const jp_walk *walk, size_t offset) {
    uint32_t number = offset < walk->size ? walk->state_at[offset / JP_INSTRUCTION_SIZE] : 0;
    return number ? (const jp_machine *)walk->states.bytes + number - 1 : NULL;
}

#endif
