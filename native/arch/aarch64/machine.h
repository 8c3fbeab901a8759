/* An abstract processor. It knows values only in terms of what the registers held when it started,
 * and of memory it knows only where the frame pointer and the link register were stored.
 *
 * It takes the calling convention on trust: a callee restores sp and the callee-saved registers,
 * and no store through a pointer overwrites them. All of this is handler-safe. */
#ifndef JP_ARCH_AARCH64_MACHINE_H
#define JP_ARCH_AARCH64_MACHINE_H

#include "arch/aarch64/decode.h"
#include "arch/rule.h"

enum jp_value_kind {
    JP_VALUE_UNKNOWN,
    JP_VALUE_RELATIVE, /* what base held at the start, plus offset */
    JP_VALUE_LOADED,   /* the word that was at that address */
    JP_VALUE_CONSTANT, /* offset */
};

typedef struct {
    int32_t offset;
    uint16_t base;
    uint16_t kind; /* enum jp_value_kind */
} jp_value;

typedef struct {
    jp_value address, value;
} jp_slot;

typedef struct {
    jp_value registers[JP_SP + 1];
    jp_slot slots[6]; /* oldest first */
    uint16_t slot_count;
    uint16_t slots_overflowed;
} jp_machine;

/* The first is for any place in a function. The second is for its entry, and tracks less. */
void jp_machine_start(jp_machine *machine);
void jp_machine_enter(jp_machine *machine);

/* Runs one instruction; for a call, up to its return. */
void jp_machine_step(jp_machine *machine, const jp_instruction *in);

/* Learns what it can from a branch that was not taken. */
void jp_machine_fall_through(jp_machine *machine, const jp_instruction *branch);

/* Forgets whatever is not also true of other. Returns whether there was any such thing. */
bool jp_machine_join(jp_machine *machine, const jp_machine *other);

/* Whether sp is at a known distance from where it started; *growth is how far below. */
bool jp_machine_growth(const jp_machine *machine, int32_t *growth);

/* The next three are for a machine that started at a function's entry. */

/* How far below the caller's sp the entry's JP_FP or JP_LR is saved. 0 if it is only in its
 * register, and -1 if it is in neither. */
int32_t jp_machine_saved_at(const jp_machine *machine, unsigned number);

/* Whether fp points to the caller's fp and the return address. */
bool jp_machine_has_frame_record(const jp_machine *machine);

jp_rule jp_machine_rule_now(const jp_machine *machine);

/* The rule where the machine started, given that it now stands at a return or a tail call. */
jp_rule jp_machine_rule_at_start(const jp_machine *machine);

#endif
