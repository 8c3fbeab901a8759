#include "tables/cfi/cfi.h"

#include "arch/x86_64/decode.h"

/* libgcc's have about 1,000 bytes and 50 instructions. */
enum { LARGEST_FUNCTION = 4096, LONGEST_LANDING = 128 };

/* __builtin_eh_return makes a function save the two registers that carry an exception. One that
 * preserves all registers saves rcx too. */
bool jp_landing_may_happen(const jp_cfi_row *row) {
    return row->columns[JP_RAX].location == JP_CFI_AT_OFFSET &&
           row->columns[JP_RDX].location == JP_CFI_AT_OFFSET &&
           row->columns[JP_RCX].location == JP_CFI_UNCHANGED;
}

/* The landing is the function's last stretch:
 *
 *     call search; test; branch away;  call overwrite; call hook;  branches, for CET;  jmp rcx
 *
 * So it has not begun while a return lies ahead, or a call behind a branch. */
bool jp_landing_has_begun(const jp_fde *fde, uintptr_t ip, jp_memory *memory) {
    size_t size = fde->end - fde->start, offset = ip - fde->start;
    if (size > LARGEST_FUNCTION)
        return false;
    const uint8_t *code = jp_memory_view(memory, (const void *)fde->start, size);
    bool has_branched = false;
    for (int count = 0; offset < size && count < LONGEST_LANDING; count++) {
        jp_instruction in;
        if (!code || !jp_decode_at(code, size, offset, &in))
            return true;
        if (jp_decode_ends_path(&in))
            return in.flow == JP_FLOW_COMPUTED;
        if (in.flow == JP_FLOW_CALL && has_branched)
            return false;
        has_branched |= in.flow == JP_FLOW_BRANCH;
        offset = in.flow == JP_FLOW_JUMP ? in.target : in.next;
    }
    return false;
}
