#include "runtimes/v8/frames.h"

jp_rule jp_v8_find_rule(const jp_region *region, uintptr_t address, bool interrupted) {
    (void)region, (void)address, (void)interrupted;
    return JP_NO_RULE;
}

bool jp_v8_rules_agree(const jp_region *a, const jp_region *b, uintptr_t address) {
    (void)a, (void)b, (void)address;
    return false;
}
