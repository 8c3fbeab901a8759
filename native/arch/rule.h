/* Where the caller's frame is, at one instruction.
 *
 *     |      ...       |
 *     +----------------+ <- the caller's stack pointer = base register + stack_offset
 *     | return address |
 *     | caller's fp    | <- saved_fp bytes below the caller's stack pointer
 *     |      ...       |
 *     +----------------+ <- stack pointer
 *
 * With a link register, the return address lies saved_lr bytes below the caller's stack pointer,
 * or is still in that register.
 */
#ifndef JP_ARCH_RULE_H
#define JP_ARCH_RULE_H

#include <stdint.h>

#include "base/platform.h"

enum jp_rule_kind {
    JP_RULE_NONE,        /* unknown, and the walk ends here */
    JP_RULE_OFFSET,      /* as drawn above */
    JP_RULE_ROOT,        /* the thread's first frame: there is no caller */
    JP_RULE_COMPLEX,     /* only the region's full CFI can express it */
    JP_RULE_IN_REGISTER, /* `base` holds the return address; sp and fp will do for the caller */
    JP_RULE_HOOK,        /* the region's hook has to be asked each time */
};

enum {
    JP_FP_UNCHANGED = 0, /* the caller's frame pointer is still in its register */
    JP_FP_LOST = -1,     /* it is somewhere unknown */
};

typedef struct {
    int32_t stack_offset;
    int32_t saved_fp; /* bytes below the caller's stack pointer, or JP_FP_* */
    int16_t saved_lr; /* the same for a link register; 0 if it is not saved, or there is none */
    uint8_t base;     /* a DWARF register number */
    uint8_t kind;     /* enum jp_rule_kind */
} jp_rule;

#define JP_NO_RULE ((jp_rule){.kind = JP_RULE_NONE})

/* Bytes from the return address up to the caller's stack pointer; 0 for the link register. */
static inline int32_t jp_rule_return_depth(jp_rule rule) {
    return JP_HAS_LINK_REGISTER ? rule.saved_lr : JP_RETURN_ADDRESS_DEPTH;
}

/* A rule that holds from code_offset up to the next row. */
typedef struct {
    uint32_t code_offset;
    jp_rule rule;
} jp_row;

#endif
