#include "base/pages.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* It counts against the commit limit at once, but takes no memory until it is touched. */
void *jp_pages_map(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void jp_pages_unmap(void *memory, size_t size) {
    (void)size;
    VirtualFree(memory, 0, MEM_RELEASE);
}
