#include "announced/announced_code.h"

#include <stdlib.h>

#include "announced/v8_lines.h"
#include "bytes.h"
#include "frame_pointer.h"
#include "os.h"
#include "registry.h"
#include "v8_frames.h"

/* It follows its region in memory. The lines, the CFI and the texts follow it. */
typedef struct {
    jp_annotations annotations;
    jp_cursor cfi;
    uint64_t name_hash, code_hash;
    uint64_t began, ended; /* no earlier than this; `ended` is 0 while it is registered */
    bool is_timed, is_from_jitdump, is_interpreted, is_shared_interpreter;
} details;

static size_t region_count;
static bool has_met_v8;
static bool names_interpreted_frames; /* V8 gives each function a copy of the interpreter's entry */

static details *details_of(const jp_region *region) {
    return (details *)(region + 1);
}

static const char *put_text(uint8_t **at, const char *text) {
    const char *copy = (const char *)*at;
    *at = jp_put_raw(*at, text, strlen(text) + 1);
    return copy;
}

/* It has no rules yet. */
static jp_region *new_region(uintptr_t start, size_t size, enum jp_layer layer,
                             const details *given) {
    const jp_annotations *source = &given->annotations;
    const char *file = source->file ? source->file : "";
    size_t lines_size = source->line_count * sizeof *source->lines;
    size_t cfi_size = (size_t)(given->cfi.end - given->cfi.at);
    size_t text_size = strlen(source->name) + strlen(file) + 2;
    jp_region *region = jp_region_new(sizeof *given + lines_size + cfi_size + text_size);
    if (!region)
        return NULL;
    details *kept = details_of(region);
    *kept = *given;
    uint8_t *lines = (uint8_t *)(kept + 1), *cfi = jp_put_raw(lines, source->lines, lines_size);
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
    jp_cursor cfi = details_of(region)->cfi;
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

static void end_region(jp_region *region, uint64_t time) {
    details_of(region)->ended = time ? time : 1;
    jp_registry_remove(region);
    region_count--;
}

static void clear_range(uintptr_t start, uintptr_t end, uint64_t time) {
    for (jp_region *old; (old = jp_registry_find_in(JP_LAYER_ANNOUNCED, start, end)) ||
                         (old = jp_registry_find_in(JP_LAYER_BUILTINS, start, end));)
        end_region(old, time);
}

static void begin_region(jp_region *region) {
    if (region_count >= JP_MOST_ANNOUNCED)
        jp_region_free(region);
    else if (jp_registry_replace(NULL, region) == 0)
        region_count++;
}

static jp_region *find(uintptr_t address) {
    jp_region *builtin = jp_registry_find_in(JP_LAYER_BUILTINS, address, address + 1);
    return builtin ? builtin : jp_registry_find_in(JP_LAYER_ANNOUNCED, address, address + 1);
}

/* Runtimes repeat themselves, and one may write both files. The jitdump tells more. */
static bool is_known(const jp_announcement *news, const details *new) {
    const jp_region *region = find(news->address);
    if (!region || region->start != news->address || region->end - region->start != news->size)
        return false;
    const details *old = details_of(region);
    return old->name_hash == new->name_hash &&
           (old->is_from_jitdump == new->is_from_jitdump ? old->code_hash == new->code_hash
                                                         : old->is_from_jitdump);
}

static void load_v8s(const jp_announcement *news, const jp_v8_label *label, details *new) {
    if (news->code && !label->is_builtin)
        new->code_hash = jp_hash(0, news->code, news->size);
    if (is_known(news, new))
        return;
    new->annotations.name = label->name;
    new->annotations.file = label->file;
    new->annotations.first_line = label->first_line;
    new->annotations.is_plumbing = label->is_plumbing;
    new->annotations.line_count = label->has_false_lines ? 0 : news->line_count;
    new->is_interpreted = label->is_interpreted;
    new->is_shared_interpreter = label->is_shared_interpreter;
    names_interpreted_frames |= label->is_interpreted && news->code; /* a perf map has bytecode */
    new->cfi = (jp_cursor){0}; /* only TurboFan has any, and one reading serves all tiers */
    clear_range(news->address, news->address + news->size, new->began);
    jp_region *region = new_region(news->address, news->size,
                                   label->is_builtin ? JP_LAYER_BUILTINS : JP_LAYER_ANNOUNCED, new);
    if (!region)
        return;
    if (!label->rewrites_stack)
        region->source = JP_FROM_V8;
    jp_annotations *kept = &details_of(region)->annotations;
    if (label->has_false_lines)
        jp_v8_learn_positions(label, news);
    else
        kept->line_count = jp_v8_own_lines(label, news, (jitprof_line *)kept->lines);
    begin_region(region);
}

/* `code` is NULL if it is too large to analyse. */
static void load_with_code(const jp_announcement *news, const uint8_t *code, details *new) {
    new->code_hash = code ? jp_hash(0, code, news->size) : 0;
    if (is_known(news, new))
        return;
    clear_range(news->address, news->address + news->size, new->began);
    jp_region *region = new_region(news->address, news->size, JP_LAYER_ANNOUNCED, new);
    if (!region)
        return;
    if (!take_rules_from_cfi(region) && code)
        region->table.count = jp_rows_of_stranger(code, news->size, &region->table.rows);
    begin_region(region);
}

static void load(const jp_announcement *news, details *new) {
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
        if (copy && jp_os_copy(news->address, news->size, copy))
            load_with_code(news, copy, new);
        else /* it has been freed, and so had whatever was there before it */
            clear_range(news->address, news->address + news->size, new->began);
        free(copy);
    }
}

static jp_region *copy_at(const jp_region *old, uintptr_t start) {
    jp_region *region = new_region(start, old->end - old->start, old->layer, details_of(old));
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

static void move(const jp_announcement *news, const details *new) {
    jp_region *old = find(news->old_address), *region = NULL;
    if (old && old->start == news->old_address) {
        region = old->end - old->start == news->size ? copy_at(old, news->address) : NULL;
        end_region(old, new->began);
    }
    clear_range(news->address, news->address + news->size, new->began);
    if (!region)
        return;
    details_of(region)->began = new->began;
    details_of(region)->is_timed = new->is_timed;
    begin_region(region);
}

static bool is_sound(const jp_announcement *news) {
    return news->size > 0 && news->size <= JP_LARGEST_ANNOUNCED && news->address >= JP_PAGE &&
           news->address <= INTPTR_MAX;
}

void jp_announced_apply(const jp_announcement *news, uint64_t earliest) {
    /* CPython's stubs only repeat the Python frames. */
    if (news->kind == JP_NO_NEWS || !is_sound(news) || strncmp(news->name, "py::", 4) == 0)
        return;
    bool is_timed = news->time && news->time <= jp_os_monotonic_ns(); /* or it is another clock's */
    details new = {
        .annotations = {.name = news->name[0] ? news->name : "(unnamed)",
                        .file = news->file,
                        .first_line = news->line_count ? news->lines->line : 0,
                        .lines = news->lines,
                        .line_count = news->line_count},
        .cfi = news->cfi,
        .name_hash = jp_hash(0, news->name, strlen(news->name)),
        .began = is_timed ? news->time : earliest,
        .is_timed = is_timed,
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
        end_region(old, 0);
    jp_region *arena = new_region(start, end - start, JP_LAYER_ARENAS,
                                  &(details){.annotations.name = "[unknown code]"});
    if (arena) {
        arena->source = JP_FROM_V8;
        begin_region(arena);
    }
}

/* Looking at a sample again */

/* The region that the frame should have had, or NULL if that or its caller is in doubt. */
static const jp_region *true_region(const jp_frame *frame, uint64_t time) {
    const jp_region *old = frame->region;
    bool is_arena = old->layer == JP_LAYER_ARENAS;
    if (!is_arena && (!details_of(old)->ended || time < details_of(old)->ended))
        return old;
    uintptr_t address = old->start + frame->offset;
    const jp_region *new = find(address);
    if (!new || details_of(new)->began > time || !(is_arena || details_of(new)->is_timed))
        return NULL;
    return jp_v8_rules_agree(old, new, address) ? new : NULL;
}

/* A builtin takes the state of the function that called it. */
static bool is_interpreting(const jp_sample *sample) {
    for (size_t i = sample->count; i-- > 0 && jp_frame_is_announced(&sample->frames[i]);)
        if (!sample->frames[i].region->annotations->is_plumbing)
            return details_of(sample->frames[i].region)->is_interpreted;
    return false;
}

void jp_announced_rename(jp_sample *sample) {
    for (jp_frame *frame = sample->frames; frame < sample->frames + sample->count; frame++) {
        if (!jp_frame_is_announced(frame))
            continue;
        uintptr_t address = frame->region->start + frame->offset;
        const jp_region *region = true_region(frame, sample->time);
        if (region && names_interpreted_frames && details_of(region)->is_shared_interpreter) {
            /* A call that was deoptimized goes on there, so a function is missing. */
            *frame = (jp_frame){.offset = JP_GAP_GUEST_FRAMES, .kind = JP_FRAME_GAP};
        } else if (region) {
            frame->region = region;
            frame->offset = (uint32_t)(address - region->start);
        } else {
            *frame = (jp_frame){.offset = JP_GAP_UNKNOWN_CODE, .kind = JP_FRAME_GAP};
        }
    }
    if (!sample->state && is_interpreting(sample))
        sample->state = JITPROF_STATE_INTERPRETER;
}
