/* Instructions cannot be decoded backwards, so this tries each length that a call can have. */
#include "arch/machine_code.h"
#include "arch/x86_64/encoding.h"

bool jp_code_ends_in_call(const uint8_t *end, size_t count) {
    enum {
        DIRECT_LENGTH = 5,
        LONGEST_INDIRECT = 7, /* prefixes do not change what follows, so they can be left out */
    };
    if (count >= DIRECT_LENGTH && end[-DIRECT_LENGTH] == 0xe8)
        return true;
    for (size_t length = 2; length <= count && length <= LONGEST_INDIRECT; length++) {
        const uint8_t *start = end - length;
        jp_encoding call;
        if (*start == 0xff && jp_encoding_read(start, length, &call) && call.length == length &&
            call.reg == 2)
            return true;
    }
    return false;
}
