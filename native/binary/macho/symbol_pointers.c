/* Each pointer in a section has an entry in the indirect table, which numbers a symbol. */

#include "binary/macho/image.h"

enum { POINTERS = 6, LAZY_POINTERS = 7 };

typedef struct {
    jp_macho_image image;
    const char *name;
    jp_macho_slot_visitor visit;
    void *data;
} slot_search;

/* Entries that stand for no symbol have numbers beyond any table. */
static void visit_section(const jp_macho_section *section, void *data) {
    const slot_search *slot_search = data;
    const jp_macho_image *image = &slot_search->image;
    if (section->type != POINTERS && section->type != LAZY_POINTERS)
        return;
    jp_cursor numbers = image->indirect_symbols, rest = section->bytes;
    jp_cursor_take(&numbers, (uint64_t)section->first_indirect_symbol * sizeof(uint32_t));
    for (;;) {
        void **slot = (void **)jp_cursor_take(&rest, sizeof *slot).at;
        uint64_t number = jp_cursor_unsigned(&numbers, sizeof(uint32_t));
        if (rest.failed || numbers.failed)
            return;
        if (jp_macho_symbol_is(image, number, "_", slot_search->name))
            slot_search->visit(slot, (uintptr_t)*slot - image->start >= image->end - image->start,
                               slot_search->data);
    }
}

void jp_macho_visit_slots(const uint8_t *base, const char *name, jp_macho_slot_visitor visit,
                          void *data) {
    slot_search slot_search = {.name = name, .visit = visit, .data = data};
    if (jp_macho_read(base, &slot_search.image))
        jp_macho_visit_sections(&slot_search.image, visit_section, &slot_search);
}
