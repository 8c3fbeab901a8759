/* Which general registers an instruction may write. */
#ifndef JP_ARCH_X86_64_WRITES_H
#define JP_ARCH_X86_64_WRITES_H

#include "arch/x86_64/encoding.h"

/* The DWARF number of the register that an encoding calls `number`. */
uint8_t jp_writes_dwarf_number(uint8_t number);

/* One bit per DWARF number. It may name too many, but leaves out what a call, a return or a callee
 * does. Handler-safe. */
uint16_t jp_writes_of(const jp_encoding *encoding);

#endif
