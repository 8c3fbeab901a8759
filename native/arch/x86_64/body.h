/* Rules for code whose author has stated the stack offset of its body. Not for handlers. */
#ifndef JP_ARCH_X86_64_BODY_H
#define JP_ARCH_X86_64_BODY_H

#include "arch/dataflow.h"

/* Amends the derived rules, one for each byte of the analysis's code. */
void jp_body_apply(const jp_dataflow *dataflow, int32_t body_offset, jp_rule *rules);

#endif
