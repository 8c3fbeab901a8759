/* x86-64's part of arch/machine.h. Of memory it knows only where rbp was stored. */
#ifndef JP_ARCH_X86_64_MACHINE_H
#define JP_ARCH_X86_64_MACHINE_H

#include "arch/rule.h"
#include "arch/value.h"
#include "arch/x86_64/decode.h"
#include "base/abi_x86_64.h"

enum {
    JP_GENERAL_REGISTERS = JP_R15 + 1,
    JP_MACHINE_SLOTS = 8,
};

/* The bases of a rule that still holds after a call, one bit each. */
#define JP_STABLE_BASES (JP_CALLEE_SAVED | 1u << JP_RSP)

typedef struct {
    jp_value registers[JP_GENERAL_REGISTERS];
    jp_slot slots[JP_MACHINE_SLOTS]; /* the stack words that rbp was stored in, oldest first */
    uint16_t slot_count;
    uint16_t slots_overflowed;
} jp_machine;

/* The saved_fp of jp_machine_rule_now, even where that gives no rule. */
int32_t jp_machine_saved_fp(const jp_machine *machine);

/* The rule where the machine started, now that it stands at a return or a JP_FLOW_EXTERNAL. */
jp_rule jp_machine_rule_at_start(const jp_machine *machine, const jp_instruction *exit);

#endif
