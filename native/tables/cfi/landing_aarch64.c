#include "tables/cfi/cfi.h"

#include "arch/aarch64/decode.h"

/* libgcc's have about 700 bytes and 50 instructions. */
enum { LARGEST_FUNCTION = 4096, LONGEST_LANDING = 128 };

/* __builtin_eh_return makes a function save the four registers that carry an exception. One that
 * preserves all registers saves x4 too. */
bool jp_landing_may_happen(const jp_cfi_row *row) {
    return row->columns[JP_X0].location == JP_CFI_AT_OFFSET &&
           row->columns[JP_X0 + 3].location == JP_CFI_AT_OFFSET &&
           row->columns[JP_X0 + 4].location == JP_CFI_UNCHANGED;
}

/* Follows the code past its branches. *first_target is where the first of them leads. */
static bool calls_after_branch(const uint8_t *code, size_t size, size_t offset,
                               size_t *first_target) {
    jp_instruction in;
    for (int count = 0; count < LONGEST_LANDING && jp_decode_at(code, size, offset, &in); count++) {
        if (in.flow == JP_FLOW_CALL && *first_target)
            return true;
        if (in.flow > JP_FLOW_JUMP)
            break;
        if (in.flow == JP_FLOW_BRANCH && !*first_target)
            *first_target = in.target;
        offset = in.flow == JP_FLOW_JUMP ? in.target : in.next;
    }
    return false;
}

/* The landing is the function's last stretch, and may share its epilogue with a plain return:
 *
 *     call search; test; branch away;  call overwrite; call hook;  epilogue
 *
 * So it has not begun while a call lies ahead behind a branch. */
bool jp_landing_has_begun(const jp_fde *fde, uintptr_t ip, jp_memory *memory) {
    size_t size = fde->end - fde->start, target = 0;
    if (size > LARGEST_FUNCTION)
        return false;
    const uint8_t *code = jp_memory_view(memory, (const void *)fde->start, size);
    return !code || !(calls_after_branch(code, size, ip - fde->start, &target) ||
                      (target && calls_after_branch(code, size, target, &target)));
}
