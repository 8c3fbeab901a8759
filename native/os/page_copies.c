#include "os/page_copies.h"

#include <string.h>

#include "os/os.h"

void jp_page_copies_clear(jp_page_copies *copies) {
    memset(copies->known, 0, sizeof copies->known);
    copies->pages_used = 0;
}

static const uint8_t *copy_pages(jp_page_copies *copies, uintptr_t first, size_t count) {
    if (count > JP_MOST_COPIED_PAGES - copies->pages_used)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!jp_os_copy(first + i * JP_PAGE, JP_PAGE, copies->pages[copies->pages_used + i]))
            return NULL;
    copies->pages_used += count;
    return copies->pages[copies->pages_used - count];
}

const void *jp_page_copies_view(jp_page_copies *copies, uintptr_t address, size_t size) {
    size_t offset = address % JP_PAGE;
    uintptr_t page = address - offset;
    if (size > sizeof copies->pages || address > UINTPTR_MAX - JP_PAGE - size)
        return NULL;
    const uint8_t *copy;
    if (offset + size > JP_PAGE) {
        copy = copy_pages(copies, page, (offset + size - 1) / JP_PAGE + 1);
    } else {
        size_t slot = page / JP_PAGE % JP_COUNT(copies->known);
        if (copies->known[slot].page != page) {
            copies->known[slot].page = page;
            copies->known[slot].copy = copy_pages(copies, page, 1);
        }
        copy = copies->known[slot].copy;
    }
    return copy ? copy + offset : NULL;
}
