/* The unwind tables of Windows on x86-64, as DWARF's entries and rows. The system's own lookup
 * takes a lock; this is handler-safe. */
#ifndef JP_TABLES_PE_TABLES_H
#define JP_TABLES_PE_TABLES_H

#include "tables/cfi/cfi.h"

/* A section of code in the image at `base`. */
typedef struct {
    uintptr_t start, end, base;
    jp_cfi_tables tables; /* its header is the image's table of functions */
} jp_pe_code;

/* The entry of the function that holds the address. False if there is none. */
bool jp_pe_find_fde(const jp_pe_code *library, uintptr_t address, jp_fde *fde);

/* Fills in that entry's row at the address, and returns it; NULL if it has none. */
const jp_cfi_row *jp_pe_find_row(const jp_pe_code *library, const jp_fde *fde, uintptr_t address,
                                 bool interrupted, jp_cfi_row *row);

/* The functions in which threads begin. Set them before any walk. */
extern uintptr_t jp_pe_roots[3];

/* A function needs no entry if it leaves the stack pointer alone, but assembly often lacks one all
 * the same. Whether the return address is on top of the stack at code[offset]. `code` starts where
 * an entry's range ends, and no other entry comes before `offset`. */
bool jp_pe_is_in_leaf(const uint8_t *code, size_t size, size_t offset);

#endif
