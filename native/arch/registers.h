/* The registers of one frame, as far as they are known. Handler-safe. */
#ifndef JP_ARCH_REGISTERS_H
#define JP_ARCH_REGISTERS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/platform.h"

typedef struct {
    uintptr_t value[JP_REGISTER_COUNT]; /* by DWARF number */
    uint64_t known;                     /* one bit each */
} jp_registers;

/* The low parts of an interrupted thread's vector registers, one after another. */
enum { JP_VECTOR_SIZE = 16 };
typedef struct {
    const uint8_t *bytes;
    unsigned count; /* 0 if they are not known */
} jp_vector_registers;

#define JP_ALL_REGISTERS (((uint64_t)1 << JP_REGISTER_COUNT) - 1)

/* False if the register is unknown, or the machine has none of that number. */
static inline bool jp_registers_get(const jp_registers *registers, uint64_t number,
                                    uintptr_t *value) {
    if (number >= JP_REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->value[number];
    return true;
}

static inline void jp_registers_set(jp_registers *registers, unsigned number, uintptr_t value) {
    registers->value[number] = value;
    registers->known |= (uint64_t)1 << number;
}

/* The link register, or 0 where it is unknown or the machine has none. */
static inline uintptr_t jp_registers_link(const jp_registers *registers) {
    uintptr_t link = 0;
#if JP_HAS_LINK_REGISTER
    jp_registers_get(registers, JP_LR, &link);
#endif
    (void)registers;
    return link;
}

static inline void jp_registers_set_link(jp_registers *registers, uintptr_t link) {
#if JP_HAS_LINK_REGISTER
    jp_registers_set(registers, JP_LR, link);
    registers->known ^= (uint64_t)!link << JP_LR;
#endif
    (void)registers, (void)link;
}

#endif
