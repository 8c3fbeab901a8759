/* Copies of memory that another thread may unmap at any moment. Only the worker uses this. */
#ifndef JP_OS_PAGE_COPIES_H
#define JP_OS_PAGE_COPIES_H

#include "os/memory.h"

enum { JP_MOST_COPIED_PAGES = 2048 };

/* It starts zeroed, and its pages cost nothing until they are used. */
struct jp_page_copies {
    struct {
        uintptr_t page;
        const uint8_t *copy;
    } known[256];
    size_t pages_used;
    _Alignas(JP_PAGE) uint8_t pages[JP_MOST_COPIED_PAGES][JP_PAGE];
};

/* Drops every copy. */
void jp_page_copies_clear(jp_page_copies *copies);

#endif
