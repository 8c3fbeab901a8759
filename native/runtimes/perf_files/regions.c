#include "runtimes/perf_files/regions.h"

#include <stdlib.h>

#include "arch/frame_pointer.h"
#include "base/bytes.h"
#include "os/fork.h"
#include "os/os.h"
#include "registry/generated_code.h"
#include "registry/registry.h"
#include "runtimes/perf_files/dialect.h"

const jp_dialect *jp_dialects;

static struct {
    size_t region_count;
    bool names_interpreted_calls;
} announced;

/* A forked child has no worker to take them. */
static struct {
    bool are_kept;
    jp_code_updates taken, since;
} updates;
JP_ZERO_ON_FORK(updates);

static const char *put_text(uint8_t **at, const char *text) {
    const char *copy = (const char *)*at;
    *at = jp_put_raw(*at, text, strlen(text) + 1);
    return copy;
}

/* It has no rules yet, but for a dialect's. Its digests are of `code`, or if that is NULL they are
 * those given. The entry, the lines, the digests, the CFI and the texts follow it in memory. */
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
    if (kept->dialect && !kept->has_no_rules) {
        region->source = JP_FROM_RUNTIME;
        region->find_rule = kept->dialect->find_rule;
    }
    return region;
}

/* Ending and beginning */

static void end_region(jp_region *region, const jp_entry *successor) {
    jp_entry *entry = jp_entry_of(region);
    entry->has_ended = true;
    entry->ended = successor->began;
    /* Samples since then have been written under its name, and cannot be separated from the others.
     */
    if (updates.are_kept && entry->last_sampled.time && entry->name_hash != successor->name_hash &&
        jp_entry_order(&entry->ended, entry->last_sampled) == JP_BEFORE)
        jp_buffer_add(&updates.since.withdrawn, &region->id, sizeof region->id);
    jp_registry_remove(region);
    announced.region_count--;
}

static void clear_range(uintptr_t start, uintptr_t end, const jp_entry *successor) {
    for (jp_region *old; (old = jp_registry_find_in(JP_LAYER_ANNOUNCED, start, end)) ||
                         (old = jp_registry_find_in(JP_LAYER_BUILTINS, start, end));)
        end_region(old, successor);
}

/* False if it has freed the region instead. */
static bool begin_region(jp_region *region) {
    if (announced.region_count >= JP_MOST_ANNOUNCED) {
        jp_region_free(region);
        return false;
    }
    if (jp_registry_replace(NULL, region) != 0)
        return false;
    announced.region_count++;
    if (updates.are_kept && region->layer != JP_LAYER_ARENAS)
        jp_buffer_add(&updates.since.entries, &region, sizeof region);
    return true;
}

jp_region *jp_announced_find(uintptr_t address) {
    jp_region *builtin = jp_registry_find_in(JP_LAYER_BUILTINS, address, address + 1);
    return builtin ? builtin : jp_registry_find_in(JP_LAYER_ANNOUNCED, address, address + 1);
}

/* Runtimes repeat themselves, and one may write both files. The jitdump has more detail. */
static bool is_known(const jp_code_record *record, const jp_entry *new) {
    const jp_region *region = jp_announced_find(record->address);
    if (!region || region->start != record->address || region->end - region->start != record->size)
        return false;
    const jp_entry *old = jp_entry_of(region);
    return old->name_hash == new->name_hash &&
           (old->is_from_jitdump == new->is_from_jitdump ? old->code_hash == new->code_hash
                                                         : old->is_from_jitdump);
}

/* `code` is NULL if it is not to be analysed or compared. */
static void load_with_code(const jp_code_record *record, const uint8_t *code, jp_entry *new) {
    new->code_hash = code ? jp_hash(0, code, record->size) : 0;
    if (is_known(record, new))
        return;
    clear_range(record->address, record->address + record->size, new);
    enum jp_layer layer = new->is_builtin ? JP_LAYER_BUILTINS : JP_LAYER_ANNOUNCED;
    jp_region *region = new_region(record->address, record->size, layer, new, code);
    if (!region)
        return;
    jp_annotations *kept = &jp_entry_of(region)->annotations;
    jp_cursor cfi = jp_entry_of(region)->cfi;
    if (new->dialect)
        kept->line_count = new->dialect->write_lines(record, (jitprof_line *)kept->lines);
    else if (!(cfi.at < cfi.end && jp_code_adopt_cfi(region, cfi)) && code)
        region->table.count = jp_rows_of_unknown_code(code, record->size, &region->table.rows);
    announced.names_interpreted_calls |=
        new->is_interpreted && record->code; /* a perf map has bytecode */
    begin_region(region);
}

/* The code is gone, and so is whatever was there before it. It may still have samples. */
static void load_freed(const jp_code_record *record, const jp_entry *new) {
    clear_range(record->address, record->address + record->size, new);
    jp_region *region = new_region(record->address, record->size, JP_LAYER_ANNOUNCED, new, NULL);
    if (region && begin_region(region))
        end_region(region, new);
}

static void load(const jp_code_record *record, jp_entry *new) {
    for (const jp_dialect *each = jp_dialects; each && !new->dialect; each = each->next)
        new->dialect = each->describe(record, new) ? each : NULL;
    if (new->is_builtin || record->size > JP_LARGEST_ANALYSED) {
        load_with_code(record, NULL, new);
    } else if (record->code || new->dialect) {
        load_with_code(record, record->code, new);
    } else {
        uint8_t *copy = malloc(record->size);
        bool is_there = copy && jp_os_copy(record->address, record->size, copy);
        new->began.latest = jp_os_monotonic_ns(); /* the code was read by then */
        if (is_there)
            load_with_code(record, copy, new);
        else
            load_freed(record, new);
        free(copy);
    }
}

static jp_region *copy_at(const jp_region *old, uintptr_t start) {
    jp_region *region =
        new_region(start, old->end - old->start, old->layer, jp_entry_of(old), NULL);
    if (region && old->source == JP_FROM_FDES) {
        jp_code_adopt_cfi(region, jp_entry_of(region)->cfi);
    } else if (region && old->source == JP_FROM_ROWS && old->table.count) {
        size_t size = old->table.count * sizeof(jp_row);
        if ((region->table.rows = malloc(size))) {
            memcpy(region->table.rows, old->table.rows, size);
            region->table.count = old->table.count;
        }
    }
    return region;
}

static void move(const jp_code_record *record, const jp_entry *new) {
    jp_region *old = jp_announced_find(record->old_address), *region = NULL;
    if (old && old->start == record->old_address) {
        region = old->end - old->start == record->size ? copy_at(old, record->address) : NULL;
        end_region(old, new);
    }
    clear_range(record->address, record->address + record->size, new);
    if (!region)
        return;
    jp_entry_of(region)->began = new->began;
    jp_entry_of(region)->last_sampled = (jp_moment){0};
    begin_region(region);
}

static bool is_valid(const jp_code_record *record) {
    return record->size > 0 && record->size <= JP_LARGEST_ANNOUNCED && record->address >= JP_PAGE &&
           record->address <= INTPTR_MAX;
}

void jp_announced_apply(const jp_code_record *record, jp_entry_time written) {
    /* CPython's stubs only repeat the Python frames. */
    if (record->kind == JP_NO_CODE || !is_valid(record) || strncmp(record->name, "py::", 4) == 0)
        return;
    if (record->time && record->time <= written.latest) /* or it is another clock's */
        written.earliest = written.latest = record->time;
    jp_entry new = {
        .annotations = {.name = record->name[0] ? record->name : "(unnamed)",
                        .file = record->file,
                        .first_line = record->line_count ? record->lines->line : 0,
                        .lines = record->lines,
                        .line_count = record->line_count},
        .cfi = record->cfi,
        .name_hash = jp_hash(0, record->name, strlen(record->name)),
        .began = written,
        .is_from_jitdump = record->code != NULL,
    };
    if (record->kind == JP_CODE_MOVED)
        move(record, &new);
    else
        load(record, &new);
}

/* The dialect of the runtime that keeps its code in this mapping, or NULL. */
static const jp_dialect *owner_of(uintptr_t start, uintptr_t end) {
    const jp_region *first = jp_registry_find_in(JP_LAYER_ANNOUNCED, start, end);
    if (first)
        return first->source == JP_FROM_RUNTIME ? jp_entry_of(first)->dialect : NULL;
    /* A wrong guess costs nothing: code without a name is a gap either way. */
    const jp_dialect *dialect = jp_dialects;
    while (dialect && !dialect->may_have_reserved(end - start))
        dialect = dialect->next;
    return dialect;
}

void jp_announced_note_mapping(uintptr_t start, uintptr_t end) {
    jp_entry entry = {.annotations.name = "[unknown code]", .dialect = owner_of(start, end)};
    jp_region *old = jp_registry_find_in(JP_LAYER_ARENAS, start, end);
    if (!entry.dialect || end - start > JP_LARGEST_ANNOUNCED ||
        (old && old->start <= start && old->end >= end))
        return;
    for (; old; old = jp_registry_find_in(JP_LAYER_ARENAS, start, end))
        end_region(old, &(jp_entry){0});
    jp_region *arena = new_region(start, end - start, JP_LAYER_ARENAS, &entry, NULL);
    if (arena)
        begin_region(arena);
}

bool jp_announced_names_interpreted_calls(void) {
    return announced.names_interpreted_calls;
}

/* Updates, for the worker */

static void free_updates(jp_code_updates *batch) {
    jp_buffer_free(&batch->entries);
    jp_buffer_free(&batch->withdrawn);
}

const jp_code_updates *jp_announced_take_updates(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    free_updates(&updates.taken);
    updates.taken = updates.since;
    updates.since = (jp_code_updates){0};
    updates.are_kept = true;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
    return &updates.taken;
}

void jp_announced_drop_updates(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    free_updates(&updates.taken);
    free_updates(&updates.since);
    updates.are_kept = false;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
}

bool jp_announced_has_updates(void) {
    return updates.since.entries.size || updates.since.withdrawn.size;
}

const jp_region *jp_announced_recent_entry(size_t index) {
    const jp_buffer *parts[] = {&updates.taken.entries, &updates.since.entries};
    for (size_t i = 0; i < JP_COUNT(parts); i++) {
        size_t count = parts[i]->size / sizeof(jp_region *);
        if (index < count)
            return ((const jp_region **)parts[i]->bytes)[index];
        index -= count;
    }
    return NULL;
}
