/* Rules for V8's code. Each architecture implements this header. Handler-safe. */
#ifndef JP_V8_FRAMES_H
#define JP_V8_FRAMES_H

#include "registry/region.h"

/* `address` is the interrupted instruction, or else the last byte of a call. */
jp_rule jp_v8_find_rule(const jp_region *region, uintptr_t address, bool interrupted);

/* Whether the address has one rule, whichever of the two regions it is taken to lie in. */
bool jp_v8_rules_agree(const jp_region *a, const jp_region *b, uintptr_t address);

#endif
