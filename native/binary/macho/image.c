/* The layouts are those of <mach-o/loader.h> and <mach-o/nlist.h>, which only a Mac has. */
#include "binary/macho/image.h"

#include <string.h>

#include "base/platform.h"

enum {
    SYMBOL_TABLE = 0x02,
    DYNAMIC_SYMBOL_TABLE = 0x0b,
    SEGMENT = 0x19,
    UUID = 0x1b,
    FUNCTION_STARTS = 0x26
};

enum {
    SECTION_TYPE = 0xff,
    STUBS = 0x08,
    THREAD_LOCAL_REGULAR = 0x11,
    THREAD_LOCAL_ZEROFILL = 0x12,
    THREAD_LOCAL_VARIABLES = 0x13,
};

#define MAGIC 0xfeedfacfu
#define IS_IN_SHARED_CACHE 0x80000000u
#define HAS_INSTRUCTIONS 0x80000400u

typedef struct {
    uint32_t magic, cpu_type, cpu_subtype, type, command_count, commands_size, flags, reserved;
} file_header;

typedef struct {
    char name[16];
    uint64_t address, size, file_offset, file_size;
    uint32_t max_protection, protection, section_count, flags;
} segment;

typedef struct {
    char name[16], segment_name[16];
    uint64_t address, size;
    uint32_t file_offset, alignment, relocations, relocation_count, flags;
    uint32_t first_indirect_symbol, stub_size, reserved;
} section;

typedef struct {
    uint32_t name_at;
    uint8_t type, section;
    uint16_t description;
    uint64_t address;
} symbol;

static bool take(jp_cursor *bytes, void *copy, size_t size) {
    jp_cursor taken = jp_cursor_take(bytes, size);
    if (!taken.failed)
        memcpy(copy, taken.at, size);
    return !taken.failed;
}

static bool is_named(const char field[16], const char *name) {
    return strncmp(field, name, 16) == 0;
}

/* What follows the type and size of the next command of this type. */
static jp_cursor next_command(jp_cursor *commands, uint32_t type) {
    for (;;) {
        uint64_t its_type = jp_cursor_unsigned(commands, 4);
        jp_cursor body = jp_cursor_take(commands, jp_cursor_unsigned(commands, 4) - 8);
        if (body.failed || its_type == type)
            return body;
    }
}

static jp_cursor find_command(const jp_macho_image *image, uint32_t type) {
    jp_cursor commands = image->commands;
    return next_command(&commands, type);
}

static bool next_segment(jp_cursor *commands, segment *found, jp_cursor *sections) {
    *sections = next_command(commands, SEGMENT);
    return take(sections, found, sizeof *found);
}

static bool find_segment(const jp_macho_image *image, const char *name, segment *found) {
    for (jp_cursor commands = image->commands, sections; next_segment(&commands, found, &sections);)
        if (is_named(found->name, name))
            return true;
    return false;
}

static jp_cursor part_of(const jp_macho_image *image, const segment *whole, uint64_t offset,
                         uint64_t size) {
    if (offset > whole->size || size > whole->size - offset)
        return (jp_cursor){0};
    uintptr_t start = image->slide + whole->address + offset;
    return (jp_cursor){(const uint8_t *)start, (const uint8_t *)(start + size), false};
}

void jp_macho_visit_sections(const jp_macho_image *image,
                             void (*visit)(const jp_macho_section *, void *), void *data) {
    segment whole;
    for (jp_cursor rest = image->commands, sections; next_segment(&rest, &whole, &sections);) {
        for (section part; take(&sections, &part, sizeof part);) {
            jp_macho_section found = {
                .name = part.name,
                .bytes = part_of(image, &whole, part.address - whole.address, part.size),
                .type = part.flags & SECTION_TYPE,
                .has_instructions = part.flags & HAS_INSTRUCTIONS,
                .first_indirect_symbol = part.first_indirect_symbol,
                .stub_size = part.stub_size,
            };
            if (found.bytes.at != found.bytes.end)
                visit(&found, data);
        }
    }
}

static void add_code(jp_macho_image *image, const jp_macho_section *part) {
    if (image->code_count < JP_COUNT(image->code))
        image->code[image->code_count++] = (jp_macho_code){
            .start = (uintptr_t)part->bytes.at,
            .end = (uintptr_t)part->bytes.end,
            .stub_size = part->type == STUBS ? part->stub_size : 0,
            .binds_lazily = is_named(part->name, "__stub_helper"),
        };
}

static void note_text(jp_macho_image *image, const jp_macho_section *part) {
    if (is_named(part->name, "__unwind_info"))
        image->unwind_info = part->bytes;
    else if (is_named(part->name, "__eh_frame"))
        image->eh_frame = part->bytes;
    else if (part->has_instructions)
        add_code(image, part);
}

static void note_section(const jp_macho_section *part, void *data) {
    jp_macho_image *image = data;
    if ((uintptr_t)part->bytes.at >= image->start && (uintptr_t)part->bytes.end <= image->end) {
        note_text(image, part);
    } else if (part->type == THREAD_LOCAL_VARIABLES) {
        image->tlv_descriptors = part->bytes;
    } else if (part->type == THREAD_LOCAL_REGULAR || part->type == THREAD_LOCAL_ZEROFILL) {
        image->tlv_template.at = image->tlv_template.at ? image->tlv_template.at : part->bytes.at;
        image->tlv_template.end = part->bytes.end;
    }
}

/* Commands give a place in the file and a count. In the shared cache, the file is the cache. */
static jp_cursor take_table(const jp_macho_image *image, const segment *linkedit,
                            jp_cursor *command, size_t item_size) {
    uint64_t offset = jp_cursor_unsigned(command, 4) - linkedit->file_offset;
    return part_of(image, linkedit, offset, jp_cursor_unsigned(command, 4) * item_size);
}

static void read_linkedit(jp_macho_image *image) {
    enum { INDIRECT_SYMBOLS_AT = 48 };
    segment linkedit;
    if (!find_segment(image, "__LINKEDIT", &linkedit))
        return;
    jp_cursor command = find_command(image, FUNCTION_STARTS);
    image->function_starts = take_table(image, &linkedit, &command, 1);
    command = find_command(image, SYMBOL_TABLE);
    image->symbols = take_table(image, &linkedit, &command, sizeof(symbol));
    image->strings = take_table(image, &linkedit, &command, 1);
    command = find_command(image, DYNAMIC_SYMBOL_TABLE);
    jp_cursor_take(&command, INDIRECT_SYMBOLS_AT);
    image->indirect_symbols = take_table(image, &linkedit, &command, sizeof(uint32_t));
}

bool jp_macho_read(const void *header, jp_macho_image *image) {
    const file_header *head = header;
    if (head->magic != MAGIC)
        return false;
    const uint8_t *commands = (const uint8_t *)(head + 1);
    *image = (jp_macho_image){.start = (uintptr_t)header,
                              .is_in_shared_cache = head->flags & IS_IN_SHARED_CACHE,
                              .commands = {commands, commands + head->commands_size, false}};
    segment text;
    if (!find_segment(image, "__TEXT", &text) || !text.size || text.size > UINT32_MAX)
        return false;
    image->end = image->start + text.size;
    image->slide = image->start - text.address;
    image->uuid = find_command(image, UUID);
    jp_macho_visit_sections(image, note_section, image);
    read_linkedit(image);
    return true;
}

const jp_macho_code *jp_macho_code_at(const jp_macho_image *image, uintptr_t address) {
    for (const jp_macho_code *code = image->code; code < image->code + image->code_count; code++)
        if (code->start <= address && address < code->end)
            return code;
    return NULL;
}

static bool read_symbol(const jp_macho_image *image, uint64_t number, symbol *found) {
    jp_cursor symbols = image->symbols;
    jp_cursor_take(&symbols, number * sizeof *found);
    return take(&symbols, found, sizeof *found);
}

static bool take_text(jp_cursor *strings, const char *text, size_t size) {
    jp_cursor taken = jp_cursor_take(strings, size);
    return !taken.failed && (!size || memcmp(taken.at, text, size) == 0);
}

bool jp_macho_symbol_is(const jp_macho_image *image, uint64_t number, const char *prefix,
                        const char *name) {
    symbol found;
    if (!read_symbol(image, number, &found))
        return false;
    jp_cursor strings = image->strings;
    jp_cursor_take(&strings, found.name_at);
    return take_text(&strings, prefix, strlen(prefix)) &&
           take_text(&strings, name, strlen(name) + 1);
}

uintptr_t jp_macho_find_symbol(const jp_macho_image *image, const char *name) {
    enum { KIND = 0xee, IS_IN_SECTION = 0x0e };
    symbol each;
    for (uint64_t number = 0; read_symbol(image, number, &each); number++)
        if ((each.type & KIND) == IS_IN_SECTION && jp_macho_symbol_is(image, number, "", name))
            return image->slide + each.address;
    return 0;
}
