/* arm64's part of arch/machine.h. Of memory it knows only where fp and lr were stored. */
#ifndef JP_ARCH_AARCH64_MACHINE_H
#define JP_ARCH_AARCH64_MACHINE_H

#include "arch/aarch64/decode.h"
#include "arch/rule.h"
#include "arch/value.h"

/* The bases of a rule that are trusted to hold after a call, one bit each. */
#define JP_STABLE_BASES (1u << JP_FP | 1u << JP_SP)

typedef struct {
    jp_value registers[JP_SP + 1];
    jp_slot slots[6]; /* oldest first */
    uint16_t slot_count;
    uint16_t slots_overflowed;
} jp_machine;

/* The next two are for a machine that started at a function's entry. */

/* How far below the caller's sp the entry's JP_FP or JP_LR is saved. 0 if it is only in its
 * register, and -1 if it is in neither. */
int32_t jp_machine_saved_at(const jp_machine *machine, unsigned number);

/* Whether fp points to the caller's fp and the return address. */
bool jp_machine_has_frame_record(const jp_machine *machine);

/* The rule where the machine started, given that it now stands at a return or a tail call. */
jp_rule jp_machine_rule_at_start(const jp_machine *machine);

#endif
