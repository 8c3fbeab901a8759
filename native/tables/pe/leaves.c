/* A function that builds a frame does so near its start. So this reads straight on from the last
 * known boundary, which padding up to an aligned address also is. */
#include "tables/pe/tables.h"

#include "arch/x86_64/decode.h"
#include "base/abi_x86_64.h"

enum { LONGEST_SCAN = 8192, FUNCTION_ALIGNMENT = 16, BREAKPOINT = 0xcc };

bool jp_pe_is_in_leaf(const uint8_t *code, size_t size, size_t offset) {
    bool may_have_frame = false, has_ended = true;
    size_t at = 0;
    while (at < offset && offset <= LONGEST_SCAN) {
        jp_instruction in;
        if (!jp_decode_at(code, size, at, &in)) {
            may_have_frame = true, has_ended = false;
            at++;
            continue;
        }
        if (code[at] != BREAKPOINT) {
            may_have_frame |= in.flow == JP_FLOW_CALL || in.writes >> JP_RSP & 1;
            has_ended = in.flow == JP_FLOW_JUMP || jp_decode_ends_path(&in);
        } else if (has_ended && (uintptr_t)(code + in.next) % FUNCTION_ALIGNMENT == 0) {
            may_have_frame = false;
        }
        at = in.next;
    }
    return at == offset && !may_have_frame;
}
