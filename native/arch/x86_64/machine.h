/* x86-64's part of arch/machine.h. Of memory it knows only where rbp was stored. */
#ifndef JP_ARCH_X86_64_MACHINE_H
#define JP_ARCH_X86_64_MACHINE_H

#include "arch/rule.h"
#include "arch/x86_64/decode.h"
#include "base/abi_x86_64.h"

enum jp_value_kind {
    JP_VALUE_UNKNOWN,
    JP_VALUE_RELATIVE, /* what base held at the start, plus offset */
    JP_VALUE_LOADED,   /* the word that was at that address */
    JP_VALUE_SMALL,    /* the constant offset */
    JP_VALUE_LARGE,    /* a constant that does not fit in offset */
};

typedef struct {
    int32_t offset;
    uint16_t base;
    uint16_t kind; /* enum jp_value_kind */
} jp_value;

enum {
    JP_GENERAL_REGISTERS = JP_R15 + 1,
    JP_MACHINE_SLOTS = 8,
};

typedef struct {
    jp_value address, value;
} jp_slot;

typedef struct {
    jp_value registers[JP_GENERAL_REGISTERS];
    jp_slot slots[JP_MACHINE_SLOTS]; /* the stack words that rbp was stored in, oldest first */
    uint16_t slot_count;
    uint16_t slots_overflowed;
} jp_machine;

/* The saved_fp of jp_machine_rule_now, even where that gives no rule. */
int32_t jp_machine_saved_fp(const jp_machine *machine);

/* The rule where the machine started, given that it now stands at a return or a JP_FLOW_LINKED. */
jp_rule jp_machine_rule_at_start(const jp_machine *machine, const jp_instruction *exit);

#endif
