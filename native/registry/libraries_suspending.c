/* On macOS and Windows the loader reports each change, so the registry is never behind. */
#include "registry/libraries.h"

void jp_libraries_refresh(void) {
}

bool jp_libraries_find_unlisted(uintptr_t address, jp_memory *memory, jp_unlisted_library *found) {
    (void)address, (void)memory, (void)found;
    return false;
}
