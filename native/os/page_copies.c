#include "os/page_copies.h"

#include <string.h>

#include "os/os.h"

void jp_page_copies_clear(jp_page_copies *mirror) {
    memset(mirror->known, 0, sizeof mirror->known);
    mirror->pages_used = 0;
}

static const uint8_t *copy_pages(jp_page_copies *mirror, uintptr_t first, size_t count) {
    if (count > JP_MOST_COPIED_PAGES - mirror->pages_used)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!jp_os_copy(first + i * JP_PAGE, JP_PAGE, mirror->pages[mirror->pages_used + i]))
            return NULL;
    mirror->pages_used += count;
    return mirror->pages[mirror->pages_used - count];
}

const void *jp_page_copies_view(jp_page_copies *mirror, uintptr_t address, size_t size) {
    size_t offset = address % JP_PAGE;
    uintptr_t page = address - offset;
    if (size > sizeof mirror->pages || address > UINTPTR_MAX - JP_PAGE - size)
        return NULL;
    const uint8_t *copy;
    if (offset + size > JP_PAGE) {
        copy = copy_pages(mirror, page, (offset + size - 1) / JP_PAGE + 1);
    } else {
        size_t slot = page / JP_PAGE % JP_COUNT(mirror->known);
        if (mirror->known[slot].page != page) {
            mirror->known[slot].page = page;
            mirror->known[slot].copy = copy_pages(mirror, page, 1);
        }
        copy = mirror->known[slot].copy;
    }
    return copy ? copy + offset : NULL;
}
