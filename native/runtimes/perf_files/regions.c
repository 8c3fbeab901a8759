#include "runtimes/perf_files/regions.h"

#include <stdlib.h>

#include "arch/frame_pointer.h"
#include "base/bytes.h"
#include "os/fork.h"
#include "os/os.h"
#include "registry/registry.h"
#include "runtimes/v8/lines.h"

static size_t region_count;
static bool has_met_v8;
static bool names_interpreted_calls; /* V8 gives each function a copy of the interpreter's entry */

static bool keeps_news;
static jp_code_updates news_taken, news_since;

static const char *put_text(uint8_t **at, const char *text) {
    const char *copy = (const char *)*at;
    *at = jp_put_raw(*at, text, strlen(text) + 1);
    return copy;
}

/* It has no rules yet. Its digests are of `code`, or if that is NULL they are those given. The
 * entry, the lines, the digests, the CFI and the texts follow it in memory. */
static jp_region *new_region(uintptr_t start, size_t size, enum jp_layer layer,
                             const jp_entry *given, const uint8_t *code) {
    const jp_annotations *source = &given->annotations;
    const char *file = source->file ? source->file : "";
    size_t lines_size = source->line_count * sizeof *source->lines;
    size_t cfi_size = (size_t)(given->cfi.end - given->cfi.at);
    size_t text_size = strlen(source->name) + strlen(file) + 2;
    size_t chunks = code || given->digests ? (size + JP_CHUNK_BYTES - 1) / JP_CHUNK_BYTES : 0;
    size_t digests_size = chunks * sizeof(jp_chunk_digest);
    jp_region *region =
        jp_region_new(sizeof *given + lines_size + digests_size + cfi_size + text_size);
    if (!region)
        return NULL;
    jp_entry *kept = jp_entry_of(region);
    *kept = *given;
    uint8_t *lines = (uint8_t *)(kept + 1), *digests = jp_put_raw(lines, source->lines, lines_size);
    uint8_t *cfi = digests + digests_size;
    if (code)
        jp_entry_digest(code, size, (jp_chunk_digest *)digests);
    else
        jp_put_raw(digests, given->digests, digests_size);
    kept->digests = chunks ? (const jp_chunk_digest *)digests : NULL;
    uint8_t *at = jp_put_raw(cfi, given->cfi.at, cfi_size);
    kept->cfi = (jp_cursor){cfi, at, false};
    kept->annotations.lines = (const jitprof_line *)lines;
    kept->annotations.name = put_text(&at, source->name);
    kept->annotations.file = *file ? put_text(&at, file) : NULL;
    region->start = start;
    region->end = start + size;
    region->lifetime = JP_REGISTERED;
    region->layer = layer;
    region->annotations = &kept->annotations;
    return region;
}

static bool take_rules_from_cfi(jp_region *region) {
    jp_cursor cfi = jp_entry_of(region)->cfi;
    jp_buffer fdes = {0};
    bool is_good =
        cfi.at < cfi.end && jp_cfi_adopt(cfi, region->start, region->end - region->start, &fdes);
    if (is_good && (region->cfi.fdes = malloc(fdes.size))) {
        memcpy(region->cfi.fdes, fdes.bytes, fdes.size);
        region->cfi.count = fdes.size / sizeof(jp_fde);
        region->source = JP_FROM_FDES;
    }
    jp_buffer_free(&fdes);
    return is_good;
}

/* Ending and beginning */

static void end_region(jp_region *region, const jp_entry *successor) {
    jp_entry *entry = jp_entry_of(region);
    entry->has_ended = true;
    entry->ended = successor->began;
    /* Samples since then have been written under its name, and cannot be told from the others. */
    if (keeps_news && entry->last_sampled.time && entry->name_hash != successor->name_hash &&
        jp_entry_order(&entry->ended, entry->last_sampled) == JP_BEFORE)
        jp_buffer_add(&news_since.withdrawn, &region->id, sizeof region->id);
    jp_registry_remove(region);
    region_count--;
}

static void clear_range(uintptr_t start, uintptr_t end, const jp_entry *successor) {
    for (jp_region *old; (old = jp_registry_find_in(JP_LAYER_ANNOUNCED, start, end)) ||
                         (old = jp_registry_find_in(JP_LAYER_BUILTINS, start, end));)
        end_region(old, successor);
}

/* False if it has freed the region instead. */
static bool begin_region(jp_region *region) {
    if (region_count >= JP_MOST_ANNOUNCED) {
        jp_region_free(region);
        return false;
    }
    if (jp_registry_replace(NULL, region) != 0)
        return false;
    region_count++;
    if (keeps_news && region->layer != JP_LAYER_ARENAS)
        jp_buffer_add(&news_since.entries, &region, sizeof region);
    return true;
}

jp_region *jp_announced_find(uintptr_t address) {
    jp_region *builtin = jp_registry_find_in(JP_LAYER_BUILTINS, address, address + 1);
    return builtin ? builtin : jp_registry_find_in(JP_LAYER_ANNOUNCED, address, address + 1);
}

/* Runtimes repeat themselves, and one may write both files. The jitdump tells more. */
static bool is_known(const jp_announcement *news, const jp_entry *new) {
    const jp_region *region = jp_announced_find(news->address);
    if (!region || region->start != news->address || region->end - region->start != news->size)
        return false;
    const jp_entry *old = jp_entry_of(region);
    return old->name_hash == new->name_hash &&
           (old->is_from_jitdump == new->is_from_jitdump ? old->code_hash == new->code_hash
                                                         : old->is_from_jitdump);
}

static void load_v8s(const jp_announcement *news, const jp_v8_label *label, jp_entry *new) {
    const uint8_t *code = label->is_builtin || news->size > JP_LARGEST_ANALYSED ? NULL : news->code;
    new->code_hash = code ? jp_hash(0, code, news->size) : 0;
    if (is_known(news, new))
        return;
    new->annotations.name = label->name;
    new->annotations.file = label->file;
    new->annotations.first_line = label->first_line;
    new->annotations.is_plumbing = label->is_plumbing;
    new->annotations.line_count = label->has_false_lines ? 0 : news->line_count;
    new->is_interpreted = label->is_interpreted;
    new->is_shared_interpreter = label->is_shared_interpreter;
    names_interpreted_calls |= label->is_interpreted && news->code; /* a perf map has bytecode */
    new->cfi = (jp_cursor){0}; /* only TurboFan has any, and one reading serves all tiers */
    clear_range(news->address, news->address + news->size, new);
    jp_region *region =
        new_region(news->address, news->size,
                   label->is_builtin ? JP_LAYER_BUILTINS : JP_LAYER_ANNOUNCED, new, code);
    if (!region)
        return;
    if (!label->rewrites_stack)
        region->source = JP_FROM_V8;
    jp_annotations *kept = &jp_entry_of(region)->annotations;
    if (label->has_false_lines)
        jp_v8_learn_positions(label, news);
    else
        kept->line_count = jp_v8_own_lines(label, news, (jitprof_line *)kept->lines);
    begin_region(region);
}

/* `code` is NULL if it is too large to analyse. */
static void load_with_code(const jp_announcement *news, const uint8_t *code, jp_entry *new) {
    new->code_hash = code ? jp_hash(0, code, news->size) : 0;
    if (is_known(news, new))
        return;
    clear_range(news->address, news->address + news->size, new);
    jp_region *region = new_region(news->address, news->size, JP_LAYER_ANNOUNCED, new, code);
    if (!region)
        return;
    if (!take_rules_from_cfi(region) && code)
        region->table.count = jp_rows_of_unknown_code(code, news->size, &region->table.rows);
    begin_region(region);
}

/* The code is gone, and so is whatever was there before it. It may still have samples. */
static void load_freed(const jp_announcement *news, const jp_entry *new) {
    clear_range(news->address, news->address + news->size, new);
    jp_region *region = new_region(news->address, news->size, JP_LAYER_ANNOUNCED, new, NULL);
    if (region && begin_region(region))
        end_region(region, new);
}

static void load(const jp_announcement *news, jp_entry *new) {
    static jp_v8_label label; /* a caller's stack may be small */
    has_met_v8 = has_met_v8 || jp_v8_is_telltale(news->name);
    if (has_met_v8 && jp_v8_read_name(news->name, &label)) {
        load_v8s(news, &label, new);
    } else if (news->size > JP_LARGEST_ANALYSED) {
        load_with_code(news, NULL, new);
    } else if (news->code) {
        load_with_code(news, news->code, new);
    } else {
        uint8_t *copy = malloc(news->size);
        bool is_there = copy && jp_os_copy(news->address, news->size, copy);
        new->began.latest = jp_os_monotonic_ns(); /* the code was read by then */
        if (is_there)
            load_with_code(news, copy, new);
        else
            load_freed(news, new);
        free(copy);
    }
}

static jp_region *copy_at(const jp_region *old, uintptr_t start) {
    jp_region *region =
        new_region(start, old->end - old->start, old->layer, jp_entry_of(old), NULL);
    if (region && old->source == JP_FROM_V8) {
        region->source = JP_FROM_V8;
    } else if (region && old->source == JP_FROM_FDES) {
        take_rules_from_cfi(region);
    } else if (region && old->table.count) {
        size_t size = old->table.count * sizeof(jp_row);
        if ((region->table.rows = malloc(size))) {
            memcpy(region->table.rows, old->table.rows, size);
            region->table.count = old->table.count;
        }
    }
    return region;
}

static void move(const jp_announcement *news, const jp_entry *new) {
    jp_region *old = jp_announced_find(news->old_address), *region = NULL;
    if (old && old->start == news->old_address) {
        region = old->end - old->start == news->size ? copy_at(old, news->address) : NULL;
        end_region(old, new);
    }
    clear_range(news->address, news->address + news->size, new);
    if (!region)
        return;
    jp_entry_of(region)->began = new->began;
    jp_entry_of(region)->last_sampled = (jp_moment){0};
    begin_region(region);
}

static bool is_sound(const jp_announcement *news) {
    return news->size > 0 && news->size <= JP_LARGEST_ANNOUNCED && news->address >= JP_PAGE &&
           news->address <= INTPTR_MAX;
}

void jp_announced_apply(const jp_announcement *news, jp_entry_time written) {
    /* CPython's stubs only repeat the Python frames. */
    if (news->kind == JP_NO_NEWS || !is_sound(news) || strncmp(news->name, "py::", 4) == 0)
        return;
    if (news->time && news->time <= written.latest) /* or it is another clock's */
        written.earliest = written.latest = news->time;
    jp_entry new = {
        .annotations = {.name = news->name[0] ? news->name : "(unnamed)",
                        .file = news->file,
                        .first_line = news->line_count ? news->lines->line : 0,
                        .lines = news->lines,
                        .line_count = news->line_count},
        .cfi = news->cfi,
        .name_hash = jp_hash(0, news->name, strlen(news->name)),
        .began = written,
        .is_from_jitdump = news->code != NULL,
    };
    if (news->kind == JP_CODE_MOVED)
        move(news, &new);
    else
        load(news, &new);
}

void jp_announced_note_mapping(uintptr_t start, uintptr_t end) {
    const jp_region *first = jp_registry_find_in(JP_LAYER_ANNOUNCED, start, end);
    jp_region *old = jp_registry_find_in(JP_LAYER_ARENAS, start, end);
    /* V8 reserves far more than others do. A wrong guess costs nothing: code without a name is a
     * gap either way. */
    enum { SMALLEST_EMPTY_ARENA = 64 << 20 };
    bool is_v8s =
        first ? first->source == JP_FROM_V8 : has_met_v8 && end - start >= SMALLEST_EMPTY_ARENA;
    if (!is_v8s || end - start > JP_LARGEST_ANNOUNCED ||
        (old && old->start <= start && old->end >= end))
        return;
    for (; old; old = jp_registry_find_in(JP_LAYER_ARENAS, start, end))
        end_region(old, &(jp_entry){0});
    jp_region *arena = new_region(start, end - start, JP_LAYER_ARENAS,
                                  &(jp_entry){.annotations.name = "[unknown code]"}, NULL);
    if (arena) {
        arena->source = JP_FROM_V8;
        begin_region(arena);
    }
}

bool jp_announced_names_interpreted_calls(void) {
    return names_interpreted_calls;
}

/* The news */

static void free_news(jp_code_updates *news) {
    jp_buffer_free(&news->entries);
    jp_buffer_free(&news->withdrawn);
}

const jp_code_updates *jp_announced_take_news(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    free_news(&news_taken);
    news_taken = news_since;
    news_since = (jp_code_updates){0};
    keeps_news = true;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
    return &news_taken;
}

void jp_announced_drop_news(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    free_news(&news_taken);
    free_news(&news_since);
    keeps_news = false;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
}

bool jp_announced_has_news(void) {
    return news_since.entries.size || news_since.withdrawn.size;
}

const jp_region *jp_announced_recent_entry(size_t index) {
    const jp_buffer *parts[] = {&news_taken.entries, &news_since.entries};
    for (size_t i = 0; i < JP_COUNT(parts); i++) {
        size_t count = parts[i]->size / sizeof(jp_region *);
        if (index < count)
            return ((const jp_region **)parts[i]->bytes)[index];
        index -= count;
    }
    return NULL;
}

/* The child has no worker to take it. */
static void forget_parent(void) {
    news_taken = news_since = (jp_code_updates){0};
    keeps_news = false;
}

JP_CALL_ON_FORK(forget_parent);
