/* __unwind_info is laid out as <mach-o/compact_unwind_encoding.h> says: a header, encodings that
 * are common, and a sorted list of pages, each with a sorted list of entries. */
#include "tables/macho/index.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "tables/macho/machine.h"

enum { BYTES_PER_CHECKPOINT = 128 };

static size_t size_of(jp_cursor bytes) {
    return (size_t)(bytes.end - bytes.at);
}

static jp_cursor skip(jp_cursor bytes, uint64_t offset) {
    jp_cursor_take(&bytes, offset);
    return bytes;
}

/* 0 past the end. */
static uint32_t word_at(jp_cursor bytes, uint64_t offset) {
    jp_cursor rest = skip(bytes, offset);
    return (uint32_t)jp_cursor_unsigned(&rest, 4);
}

/* The compact table */

/* Takes the offset and the count of an array in `whole`. */
static jp_cursor take_array(jp_cursor *header, unsigned field_size, jp_cursor whole,
                            size_t item_size) {
    jp_cursor rest = skip(whole, jp_cursor_unsigned(header, field_size));
    return jp_cursor_take(&rest, jp_cursor_unsigned(header, field_size) * item_size);
}

/* The array from its last item whose first word, masked, is at most `key`. */
static jp_cursor search(jp_cursor array, size_t item_size, uint32_t mask, uint32_t key) {
    JP_PARTITION_POINT(at_or_below, size_of(array) / item_size,
                       (word_at(array, i * item_size) & mask) <= key);
    return skip(array, at_or_below ? (at_or_below - 1) * item_size : UINT64_MAX);
}

typedef struct {
    uint32_t offset, encoding;
} entry;

static entry search_regular_page(jp_cursor page, uint32_t offset) {
    jp_cursor header = skip(page, 4);
    jp_cursor found = search(take_array(&header, 2, page, 8), 8, UINT32_MAX, offset);
    return (entry){word_at(found, 0), word_at(found, 4)};
}

/* An entry is one word: the number of an encoding, and an offset from the page's first. */
static entry search_compressed_page(jp_cursor page, uint32_t first, jp_cursor common_encodings,
                                    uint32_t offset) {
    enum { OFFSET_BITS = 24, OFFSET = (1 << OFFSET_BITS) - 1 };
    jp_cursor header = skip(page, 4);
    jp_cursor found = search(take_array(&header, 2, page, 4), 4, OFFSET, offset - first);
    jp_cursor page_encodings = take_array(&header, 2, page, 4);
    if (found.failed)
        return (entry){0};
    size_t at = (word_at(found, 0) >> OFFSET_BITS) * 4;
    return (entry){first + (word_at(found, 0) & OFFSET),
                   at < size_of(common_encodings)
                       ? word_at(common_encodings, at)
                       : word_at(page_encodings, at - size_of(common_encodings))};
}

static entry search_table(jp_cursor table, uint32_t offset) {
    enum { VERSION = 1, PAGE_ITEM_BYTES = 12, REGULAR = 2, COMPRESSED = 3 };
    jp_cursor header = table;
    uint64_t version = jp_cursor_unsigned(&header, 4);
    jp_cursor common_encodings = take_array(&header, 4, table, 4);
    jp_cursor_take(&header, 8); /* the personality routines */
    jp_cursor pages = take_array(&header, 4, table, PAGE_ITEM_BYTES);
    jp_cursor item = search(pages, PAGE_ITEM_BYTES, UINT32_MAX, offset);
    /* The last item only marks the end. */
    if (version != VERSION || common_encodings.failed || size_of(item) <= PAGE_ITEM_BYTES)
        return (entry){0};
    jp_cursor page = skip(table, word_at(item, 4));
    if (word_at(page, 0) == COMPRESSED)
        return search_compressed_page(page, word_at(item, 0), common_encodings, offset);
    return word_at(page, 0) == REGULAR ? search_regular_page(page, offset) : (entry){0};
}

/* DWARF */

static bool parse_fde(const jp_macho_image *image, uint32_t offset, jp_fde *fde) {
    uint64_t pointer_at = (uint64_t)offset + 4, back = word_at(image->eh_frame, pointer_at);
    return back &&
           jp_cfi_parse(skip(image->eh_frame, pointer_at - back), skip(image->eh_frame, offset),
                        fde) &&
           fde->return_column == JP_CFI_RETURN_COLUMN && image->start <= fde->start &&
           fde->start < fde->end && fde->end <= image->end;
}

/* GCC links without a compact table. `list` may be NULL, for a count. */
static size_t list_fdes(const jp_macho_image *image, _Atomic uint64_t *list) {
    size_t count = 0;
    if (size_of(image->unwind_info))
        return 0;
    jp_fde fde;
    for (uint64_t at = 0, size; (size = word_at(image->eh_frame, at)); at += 4 + size) {
        if (!parse_fde(image, (uint32_t)at, &fde))
            continue;
        if (list)
            atomic_init(&list[count], (uint64_t)(fde.start - image->start) << 32 | at);
        count++;
    }
    return count;
}

/* The index's offset pairs */

static int by_value(const void *left, const void *right) {
    uint64_t a = *(const _Atomic uint64_t *)left, b = *(const _Atomic uint64_t *)right;
    return (a > b) - (a < b);
}

static size_t count_checkpoints(const jp_macho_image *image) {
    return size_of(image->function_starts) / BYTES_PER_CHECKPOINT + 1;
}

size_t jp_macho_index_size(const jp_macho_image *image) {
    size_t pair_count = count_checkpoints(image) + list_fdes(image, NULL);
    return sizeof(jp_macho_index) + pair_count * sizeof(uint64_t);
}

void jp_macho_index_make(const jp_macho_image *image, jp_macho_index *index) {
    index->image = *image;
    index->checkpoint_count = count_checkpoints(image);
    _Atomic uint64_t *fdes = index->offset_pairs + index->checkpoint_count;
    index->fde_count = list_fdes(image, fdes);
    qsort((void *)fdes, index->fde_count, sizeof *fdes, by_value);
}

/* The last pair for code at or below `offset`, or 0. Those still empty come last. */
static uint64_t search_pairs(_Atomic uint64_t *offset_pairs, size_t count, uint32_t offset) {
    uint64_t best = 0;
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        uint64_t pair = atomic_load_explicit(&offset_pairs[middle], memory_order_relaxed);
        if (pair && pair >> 32 <= offset)
            best = pair, low = middle + 1;
        else
            high = middle;
    }
    return best;
}

/* The list gives each function's distance from the one before, so it can only be read in order.
 * A process has hundreds of images, and is sampled in few: none is read before it is needed. */
static void find_extent(jp_macho_index *index, uintptr_t address, jp_macho_function *function) {
    const jp_macho_image *image = &index->image;
    uint32_t offset = (uint32_t)(address - image->start);
    uint64_t known = search_pairs(index->offset_pairs, index->checkpoint_count, offset);
    uint64_t start = known >> 32, distance;
    jp_cursor list = skip(image->function_starts, (uint32_t)known);
    for (size_t checkpoint = (uint32_t)known / BYTES_PER_CHECKPOINT;
         (distance = jp_cursor_uleb(&list)) && distance <= offset - start;) {
        start += distance;
        size_t at = (size_t)(list.at - image->function_starts.at);
        if (at / BYTES_PER_CHECKPOINT > checkpoint)
            atomic_store_explicit(&index->offset_pairs[checkpoint++], start << 32 | at,
                                  memory_order_relaxed);
    }
    const jp_macho_code *section = function->section;
    if (image->start + start < section->start)
        return;
    function->has_extent = true;
    function->start = image->start + start;
    bool is_last = !distance || distance > section->end - function->start;
    function->end = is_last ? section->end : function->start + distance;
}

static void find_stub(uintptr_t address, jp_macho_function *function) {
    const jp_macho_code *section = function->section;
    function->has_extent = true;
    function->start = address - (address - section->start) % section->stub_size;
    bool is_cut_short = section->stub_size > section->end - function->start;
    function->end = is_cut_short ? section->end : function->start + section->stub_size;
}

static void find_entry(jp_macho_index *index, uintptr_t address, jp_macho_function *function) {
    const jp_macho_image *image = &index->image;
    uint32_t offset = (uint32_t)(address - image->start);
    entry found = search_table(image->unwind_info, offset);
    function->encoding = found.encoding;
    function->entry_start = image->start + found.offset;
    uint64_t listed =
        search_pairs(index->offset_pairs + index->checkpoint_count, index->fde_count, offset);
    if (!listed && jp_macho_mode(found.encoding) != JP_MACHO_DWARF)
        return;
    jp_fde *fde = &function->fde;
    function->has_fde =
        parse_fde(image, listed ? (uint32_t)listed : found.encoding & JP_MACHO_PAYLOAD, fde) &&
        fde->start <= address && address < fde->end;
}

bool jp_macho_find_function(jp_macho_index *index, uintptr_t address, jp_macho_function *found) {
    const jp_macho_code *section = jp_macho_code_at(&index->image, address);
    *found = (jp_macho_function){.start = address, .end = address + 1, .section = section};
    if (!section || section->binds_lazily)
        return section != NULL;
    if (section->stub_size) {
        find_stub(address, found);
        return true;
    }
    find_entry(index, address, found);
    if (found->has_fde) {
        found->has_extent = true;
        found->start = found->fde.start;
        found->end = found->fde.end;
    } else {
        find_extent(index, address, found);
    }
    return true;
}

const jp_cfi_row *jp_macho_row_in_body(const jp_macho_function *function, uintptr_t address,
                                       jp_cfi_scratch *scratch) {
    if (function->has_fde)
        return jp_cfi_run(&function->fde, address, scratch);
    const jp_macho_code *section = function->section;
    bool is_inside = section->start <= function->entry_start && function->entry_start <= address;
    jp_cursor code = {(const uint8_t *)(is_inside ? function->entry_start : section->end),
                      (const uint8_t *)section->end, false};
    return jp_macho_decode_row(function->encoding, code, &scratch->row) ? &scratch->row : NULL;
}
