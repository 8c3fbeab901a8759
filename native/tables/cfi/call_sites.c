/* A function's exception table, as GCC and LLVM write it for C++. It begins with a header, and a
 * row for each range of calls that may throw. */
#include "tables/cfi/cfi.h"

bool jp_cfi_is_outside_try(const jp_fde *fde, uintptr_t call) {
    enum { OMITTED = 0xff, LONGEST_HEADER = 32 };
    const uint8_t *table = (const uint8_t *)fde->exception_table;
    if (!table)
        return true;
    jp_cursor header = {table, table + LONGEST_HEADER, false};
    uint8_t base_encoding = jp_cursor_unsigned(&header, 1); /* of the landing pads */
    if (base_encoding != OMITTED)
        jp_cfi_pointer(&header, base_encoding);
    if (jp_cursor_unsigned(&header, 1) != OMITTED) /* the types that are caught */
        jp_cursor_uleb(&header);
    uint8_t encoding = jp_cursor_unsigned(&header, 1);
    uint64_t size = jp_cursor_uleb(&header);
    for (jp_cursor rows = {header.at, header.at + size, header.failed};
         !rows.failed && rows.at < rows.end;) {
        uintptr_t start = fde->start + jp_cfi_pointer(&rows, encoding);
        uintptr_t length = jp_cfi_pointer(&rows, encoding);
        jp_cfi_pointer(&rows, encoding);         /* the landing pad */
        uint64_t action = jp_cursor_uleb(&rows); /* 0 if it only runs destructors */
        if (!rows.failed && call - start < length)
            return action == 0;
    }
    return false;
}
