/* Rules read from the instructions themselves. Each architecture implements this header. */
#ifndef JP_ARCH_MACHINE_CODE_H
#define JP_ARCH_MACHINE_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/rule.h"

/* Derives rules for every instruction of the function that starts at code[0], reading nothing
 * outside code[0..size). Rows are sorted and start at offset 0; where the analysis is unsure they
 * are JP_RULE_NONE. A body_offset other than 0 is the body's stack offset as the code's author
 * states it. Returns the row count, or 0 when out of memory. The caller frees *rows. Not for
 * handlers. */
size_t jp_code_derive_rows(const uint8_t *code, size_t size, int32_t body_offset, jp_row **rows);

/* Working memory for jp_code_look_ahead, which cannot allocate or count on much stack. */
enum { JP_LOOK_AHEAD_SCRATCH_BYTES = 64 * 1024 };

/* Finds the rule at code[offset] when the function's start is unknown, by following the code from
 * there to a return. It reads nothing outside code[0..size). scratch is 16-byte aligned and need
 * not be cleared. Handler-safe. */
jp_rule jp_code_look_ahead(const uint8_t *code, size_t size, size_t offset, void *scratch);

#ifdef JP_ON_AARCH64
/* Corrects what CFI states for code[offset], where the instructions around it show a frame that is
 * half built or half gone. Handler-safe. */
jp_rule jp_code_correct_rule(jp_rule stated, const uint8_t *code, size_t size, size_t offset);
#endif

enum { JP_LONGEST_CALL = 8 };

/* Whether the `count` bytes before `end` could end in a call instruction. Handler-safe. */
bool jp_code_ends_in_call(const uint8_t *end, size_t count);

#endif
