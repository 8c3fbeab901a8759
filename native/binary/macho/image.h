/* The load commands of a 64-bit Mach-O image that the loader has accepted and laid out. It
 * allocates nothing, and results point into the image. */
#ifndef JP_BINARY_MACHO_IMAGE_H
#define JP_BINARY_MACHO_IMAGE_H

#include "base/cursor.h"

typedef struct {
    uintptr_t start, end;
    uint32_t stub_size; /* 0 unless it holds only stubs, which jump on and leave the stack alone */
    bool binds_lazily;  /* it pushes words for the loader, and no table describes that */
} jp_macho_code;

/* What an image lacks is empty. */
typedef struct {
    uintptr_t start, end; /* of __TEXT, which begins with the header */
    uintptr_t slide;      /* from an address in the file to one in memory */
    bool is_in_shared_cache;
    jp_cursor commands, uuid;
    jp_cursor unwind_info, eh_frame, function_starts;
    jp_cursor symbols, strings, indirect_symbols;
    jp_cursor tlv_descriptors; /* one for each thread-local variable */
    jp_cursor tlv_template;    /* what each thread's copy of those starts as */
    size_t code_count;
    jp_macho_code code[8];
} jp_macho_image;

/* False for a header of another kind. */
bool jp_macho_read(const void *header, jp_macho_image *image);

typedef struct {
    const char *name; /* 16 bytes, not always terminated */
    jp_cursor bytes;
    unsigned type;
    bool has_instructions;
    uint32_t first_indirect_symbol, stub_size;
} jp_macho_section;

/* Visits those that are not empty and lie inside their segments. */
void jp_macho_visit_sections(const jp_macho_image *image,
                             void (*visit)(const jp_macho_section *, void *data), void *data);

/* Whether the symbol with this number has the name that is `prefix` and then `name`. */
bool jp_macho_symbol_is(const jp_macho_image *image, uint64_t number, const char *prefix,
                        const char *name);

/* The section of code that holds the address, or NULL. Handler-safe. */
const jp_macho_code *jp_macho_code_at(const jp_macho_image *image, uintptr_t address);

/* The address of a symbol, exported or not, or 0. It reads the whole table. */
uintptr_t jp_macho_find_symbol(const jp_macho_image *image, const char *name);

typedef void (*jp_macho_slot_visitor)(void **slot, bool is_bound, void *data);

/* Visits each symbol pointer to the function that C calls `name`. */
void jp_macho_visit_slots(const uint8_t *base, const char *name, jp_macho_slot_visitor visit,
                          void *data);

#endif
