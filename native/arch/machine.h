/* An abstract processor, which each architecture implements. It knows values only in terms of what
 * the registers held when it started. Handler-safe.
 *
 * It trusts the calling convention: a callee restores the stack pointer and the callee-saved
 * registers, and no store through a pointer overwrites a saved register that is still needed. */
#ifndef JP_ARCH_MACHINE_H
#define JP_ARCH_MACHINE_H

#include "base/platform.h"

#ifdef JP_ON_X86_64
#include "arch/x86_64/machine.h"
#else
#include "arch/aarch64/machine.h"
#endif

/* The first starts it at any place in a function. The second is for its entry, and may track less.
 */
void jp_machine_start(jp_machine *machine);
void jp_machine_enter(jp_machine *machine);

/* Runs one instruction; for a call, up to its return. */
void jp_machine_step(jp_machine *machine, const jp_instruction *in);

/* Learns what it can from the way that a branch went. */
void jp_machine_branch(jp_machine *machine, const jp_instruction *branch, bool taken);

/* Forgets whatever is not also true of `other`. Returns whether that changed it. */
bool jp_machine_join(jp_machine *machine, const jp_machine *other);

/* Whether the stack pointer is at a known distance from its start; *growth is how far below. */
static inline bool jp_machine_growth(const jp_machine *machine, int32_t *growth) {
    *growth = -machine->registers[JP_SP].offset;
    return jp_value_is_relative_to(machine->registers[JP_SP], JP_SP);
}

/* The rule where it stands, for a machine that started at a function's entry. */
jp_rule jp_machine_rule_now(const jp_machine *machine);

static inline bool jp_machine_has_rule(const jp_machine *machine) {
    return jp_machine_rule_now(machine).kind != JP_RULE_NONE;
}

#endif
