/* A function needs no entry in the unwind tables if it leaves the stack pointer alone. Assembly
 * code often has none all the same, so that has to be checked. */
#ifndef JP_TABLES_PE_LEAVES_H
#define JP_TABLES_PE_LEAVES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the return address is on top of the stack at code[offset]. `code` starts where an entry's
 * range ends, and no other entry comes before `offset`. Handler-safe. */
bool jp_pe_is_in_leaf(const uint8_t *code, size_t size, size_t offset);

#endif
