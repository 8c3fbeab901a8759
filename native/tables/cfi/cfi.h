/* DWARF call-frame information, in the dialect of .eh_frame.
 * Everything here is handler-safe, and reads only inside the bounds it is given. */
#ifndef JP_TABLES_CFI_CFI_H
#define JP_TABLES_CFI_CFI_H

#include "arch/machine_code.h"
#include "arch/registers.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "os/memory.h"

/* One function's entry, with what it inherits from its CIE. It points into the parsed bytes. */
typedef struct {
    uintptr_t start, end;
    jp_cursor initial_instructions, instructions;
    uint64_t code_alignment, data_alignment, return_column;
    uintptr_t exception_table; /* or 0; right only for an entry that has not been copied */
    uint8_t pointer_encoding, table_encoding;
    bool is_signal_frame; /* the caller was interrupted; it made no call */
} jp_fde;

/* A loaded library's tables. */
typedef struct {
    const uint8_t *header;     /* .eh_frame_hdr, or NULL */
    const uint8_t *low, *high; /* the mapped bytes that hold .eh_frame */
    const uint8_t *header_end;
} jp_cfi_tables;

/* Where .eh_frame starts, according to the header; NULL if it does not say. */
const uint8_t *jp_cfi_frames_start(const jp_cfi_tables *tables);

/* The entry that covers the address. False if there is none, or it is damaged. */
bool jp_cfi_find(const jp_cfi_tables *tables, uintptr_t address, jp_fde *fde);

/* Parses two whole entries. The FDE's pointer to its CIE is not followed. */
bool jp_cfi_parse(jp_cursor cie_entry, jp_cursor fde_entry, jp_fde *fde);

/* True only if no handler of the function's own can catch what this call throws. `call` is the
 * call's last byte. It trusts the exception table as the C++ runtime does: use it on libraries. */
bool jp_cfi_is_outside_try(const jp_fde *fde, uintptr_t call);

/* Adds to `out` the sorted jp_fdes for the code at `start`. They point into `data`, which holds
 * whole entries or the bare instructions of one. The one function here that is not for handlers. */
bool jp_cfi_adopt(jp_cursor data, uintptr_t start, size_t size, jp_buffer *out);

enum jp_cfi_location {
    JP_CFI_UNCHANGED,
    JP_CFI_UNDEFINED,
    JP_CFI_AT_OFFSET,     /* stored at CFA + number */
    JP_CFI_IS_OFFSET,     /* equal to CFA + number */
    JP_CFI_IN_REGISTER,   /* register `number` holds it */
    JP_CFI_AT_EXPRESSION, /* `number` bytes of DWARF give its address */
    JP_CFI_IS_EXPRESSION, /* or its value */
};

typedef struct {
    enum jp_cfi_location location;
    uint64_t number;
    const uint8_t *expression;
} jp_cfi_column;

/* The CFA, or canonical frame address, is the caller's stack pointer. */
typedef struct {
    jp_cfi_column cfa; /* JP_CFI_IN_REGISTER, plus cfa_offset; or JP_CFI_IS_EXPRESSION */
    uint64_t cfa_offset;
    jp_cfi_column columns[JP_REGISTER_COUNT];
} jp_cfi_row;

/* Too large for a handler's stack. Compilers nest remembered rows one deep. */
typedef struct {
    jp_cfi_row row, initial, remembered[8];
    uintptr_t row_start, row_end; /* the addresses for which `row` holds */
} jp_cfi_scratch;

/* Working memory for finding a rule in tables of any format, or in the code itself. */
typedef struct {
    jp_cfi_scratch cfi;
    _Alignas(16) uint8_t look_ahead[JP_LOOK_AHEAD_SCRATCH_BYTES];
} jp_rule_scratch;

/* The row that holds at `address`, inside `scratch`; NULL if the entry is damaged. */
const jp_cfi_row *jp_cfi_run(const jp_fde *fde, uintptr_t address, jp_cfi_scratch *scratch);

/* The same row as a rule, which is JP_RULE_COMPLEX if a rule cannot express it. */
jp_rule jp_cfi_simplify(const jp_fde *fde, const jp_cfi_row *row);

/* Recovers what it can of the caller's registers; false without its stack pointer and address. */
bool jp_cfi_step(const jp_fde *fde, const jp_cfi_row *row, const jp_registers *callee,
                 jp_memory *memory, jp_registers *caller);

/* Evaluates a DWARF expression, or returns false. `cfa`, unless NULL, is on the stack when the
 * expression starts. */
bool jp_cfi_evaluate(jp_cursor expression, const uintptr_t *cfa, const jp_registers *registers,
                     jp_memory *memory, uintptr_t *result);

/* Reads a pointer in one of the DW_EH_PE encodings. */
uintptr_t jp_cfi_pointer(jp_cursor *cursor, uint8_t encoding);

/* To enter an exception's landing pad, GCC's unwinder overwrites what its own frame has saved, the
 * return address too, with the registers of the frame that catches. Its CFI does not say so, and
 * would lead to callers that are not its own. Each architecture implements the next two. */

/* Whether the row is of a function that lands exceptions. */
bool jp_landing_may_happen(const jp_cfi_row *row);

/* Whether such a function, which goes on at `ip`, may have begun to overwrite its frame. */
bool jp_landing_has_begun(const jp_fde *fde, uintptr_t ip, jp_memory *memory);

#endif
