#include <string.h>

#include "arch/machine_code.h"

bool jp_code_ends_in_call(const uint8_t *end, size_t count) {
    uint32_t word;
    if (count < sizeof word)
        return false;
    memcpy(&word, end - sizeof word, sizeof word);
    bool is_direct = (word & 0xfc000000) == 0x94000000;        /* bl */
    bool is_indirect = (word & 0xfffffc1f) == 0xd63f0000;      /* blr */
    bool is_authenticated = (word & 0xfefff800) == 0xd63f0800; /* blraa and its variants */
    return is_direct || is_indirect || is_authenticated;
}
