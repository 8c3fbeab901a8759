/* Making a region from what the author of some generated code says of it, and ending it. */
#include "registry/generated_code.h"

#include <errno.h>
#include <stdlib.h>

#include "arch/frame_pointer.h"
#include "base/bytes.h"
#include "base/errors.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "registry/interned.h"
#include "registry/libraries.h"
#include "registry/registry.h"

/* Under JP_LOCK_CODE. */
static struct {
    jitprof_region *newest;
    void (*observer)(const jp_region *region);
    bool has_unobserved;
} open_code;

/* A region and all that it points to are one block. With `at` NULL this only adds up the size. */
typedef struct {
    uint8_t *at;
    size_t size;
} block;

static void *keep(block *block, const void *data, size_t size) {
    uint8_t *copy = block->at && data ? block->at + block->size : NULL;
    if (copy)
        jp_put_raw(copy, data, size);
    block->size += (size + 7) & ~(size_t)7;
    return copy;
}

static const char *keep_text(block *block, const char *text) {
    return text ? keep(block, text, strlen(text) + 1) : NULL;
}

static const jp_annotations *keep_annotations(block *block, const jitprof_code *code,
                                              const jp_code_extras *extras) {
    jitprof_inlined *inlined = keep(block, code->inlined, code->inlined_count * sizeof *inlined);
    for (size_t i = 0; i < code->inlined_count; i++) {
        const jitprof_inlined *range = &code->inlined[i];
        const jitprof_call *calls = keep(block, range->calls, range->call_count * sizeof *calls);
        if (inlined)
            inlined[i].calls = calls;
    }
    jp_annotations annotations = {
        .first_line = code->first_line,
        .is_plumbing = extras->is_plumbing,
        .is_function = extras->is_function,
        .function_id = extras->function_id,
        .line_count = code->line_count,
        .inlined = inlined,
        .inlined_count = code->inlined_count,
    };
    annotations.name = keep_text(block, code->name);
    annotations.file = keep_text(block, code->file);
    annotations.symbol = keep_text(block, extras->symbol);
    annotations.signature = keep_text(block, extras->signature);
    annotations.lines = keep(block, code->lines, code->line_count * sizeof *code->lines);
    return keep(block, &annotations, sizeof annotations);
}

/* Returns the count, which is 0 when out of memory. The caller frees *rows. */
static size_t make_rows(const jitprof_code *code, const uint8_t *copy, jp_row **rows) {
    const uint8_t *instructions = copy ? copy : code->address;
    if (code->frame_pointer)
        return jp_frame_pointer_rows(instructions, code->size, rows);
    if (!code->rules)
        return jp_code_derive_rows(instructions, code->size, code->stack_offset, rows);
    *rows = malloc(code->rule_count * sizeof **rows);
    for (size_t i = 0; *rows && i < code->rule_count; i++) {
        const jitprof_rule *rule = &code->rules[i];
        (*rows)[i] = (jp_row){rule->code_offset,
                              {.kind = JP_RULE_OFFSET,
                               .base = rule->base == JITPROF_FP ? JP_FP : JP_SP,
                               .stack_offset = rule->stack_offset,
                               .saved_fp = rule->saved_fp,
                               .saved_lr = (int16_t)rule->saved_lr}};
    }
    return *rows ? code->rule_count : 0;
}

bool jp_code_adopt_cfi(jp_region *region, jp_cursor cfi) {
    jp_buffer fdes = {0};
    if (!jp_cfi_adopt(cfi, region->start, region->end - region->start, &fdes)) {
        jp_buffer_free(&fdes);
        return false;
    }
    /* A buffer has room to spare, and there may be very many regions. */
    jp_fde *fitted = realloc(fdes.bytes, fdes.size);
    region->source = JP_FROM_FDES;
    region->cfi.fdes = fitted ? fitted : (jp_fde *)fdes.bytes;
    region->cfi.count = JP_BUFFER_COUNT(jp_fde, &fdes);
    return true;
}

static bool set_rules(jp_region *region, const jitprof_code *code, const uint8_t *copy,
                      const uint8_t *kept_cfi) {
    if (code->hook) {
        region->source = JP_FROM_HOOK;
        region->hook.ask = code->hook;
        region->hook.data = code->hook_data;
        jp_libraries_refresh(); /* its library answers for whatever the hook disowns */
        return true;
    }
    if (code->cfi)
        return jp_code_adopt_cfi(region, (jp_cursor){kept_cfi, kept_cfi + code->cfi_size, false}) ||
               !jp_fail("its call-frame information is cut short, or is not DWARF");
    region->source = JP_FROM_ROWS;
    region->table.count = make_rows(code, copy, &region->table.rows);
    return region->table.count > 0 || !jp_fail("out of memory");
}

static jp_region *make_region(const jitprof_code *code, const jp_code_extras *extras) {
    if (!jp_code_is_sound(code))
        return NULL;
    block needed = {0};
    keep_annotations(&needed, code, extras);
    bool has_room = !code->frames_hook || jp_interned_prepare();
    jp_region *region = has_room ? jp_region_new(needed.size + code->cfi_size) : NULL;
    if (!region) {
        jp_fail("out of memory");
        return NULL;
    }
    block kept = {(uint8_t *)(region + 1), 0};
    region->start = (uintptr_t)code->address;
    region->end = region->start + code->size;
    region->lifetime = JP_REGISTERED;
    region->layer = extras->was_found ? JP_LAYER_FOUND : JP_LAYER_STATED;
    region->read_frames = code->frames_hook;
    region->frames_data = code->hook_data;
    region->image = jp_image_retain(extras->image);
    region->annotations = keep_annotations(&kept, code, extras);
    if (set_rules(region, code, extras->copy, keep(&kept, code->cfi, code->cfi_size)))
        return region;
    jp_region_free(region);
    return NULL;
}

static bool has_hook(const jp_region *region) {
    return region->source == JP_FROM_HOOK || region->read_frames;
}

/* Its author may free what a hook uses as soon as this returns. */
static void await_hook_calls(bool had_hook) {
    if (had_hook)
        jp_registry_await_readers();
}

static void observe_deferred(void) {
    for (jitprof_region *handle = open_code.newest; open_code.has_unobserved && handle;
         handle = handle->older) {
        if (handle->is_unobserved)
            open_code.observer(handle->current);
        handle->is_unobserved = false;
    }
    open_code.has_unobserved = false;
}

/* The worker has descriptors of its own, so it cannot write to the observer's files. */
static void observe(jitprof_region *handle) {
    handle->is_unobserved = jp_os_thread_id() == jp_own_id(JP_WORKER);
    open_code.has_unobserved |= handle->is_unobserved;
    if (!handle->is_unobserved) {
        observe_deferred();
        open_code.observer(handle->current);
    }
}

/* Puts the code in place of the handle's region, if it has one. */
static int publish(jitprof_region *handle, const jitprof_code *code, const jp_code_extras *extras) {
    jp_region *region = make_region(code, extras);
    if (!region)
        return -1;
    jp_os_lock(JP_LOCK_CODE);
    jp_region *old = handle->current;
    bool had_hook = old && has_hook(old);
    int error = jp_registry_replace(old, region);
    if (!error && !old) {
        handle->older = open_code.newest;
        if (open_code.newest)
            open_code.newest->newer = handle;
        open_code.newest = handle;
    }
    if (!error) {
        handle->current = region;
        if (open_code.observer)
            observe(handle);
    }
    jp_os_unlock(JP_LOCK_CODE);
    await_hook_calls(had_hook);
    if (error == EEXIST)
        return jp_fail("it overlaps a region that is registered; close that one first");
    return error ? jp_fail("out of memory") : 0;
}

jitprof_region *jp_code_register(const jitprof_code *code, const jp_code_extras *extras) {
    jitprof_region *handle = calloc(1, sizeof *handle);
    if (handle ? publish(handle, code, extras) : jp_fail("out of memory")) {
        free(handle);
        return NULL;
    }
    return handle;
}

jitprof_region *jitprof_register_code(const jitprof_code *code) {
    return jp_code_register(code, &(jp_code_extras){0});
}

int jitprof_update_code(jitprof_region *region, const jitprof_code *code) {
    return region ? publish(region, code, &(jp_code_extras){0}) : jp_fail("the region is NULL");
}

void jitprof_close_code(jitprof_region *handle) {
    if (!handle)
        return;
    jp_os_lock(JP_LOCK_CODE);
    *(handle->newer ? &handle->newer->older : &open_code.newest) = handle->older;
    if (handle->older)
        handle->older->newer = handle->newer;
    bool had_hook = has_hook(handle->current);
    jp_registry_remove(handle->current);
    jp_os_unlock(JP_LOCK_CODE);
    await_hook_calls(had_hook);
    free(handle);
}

void jp_code_set_observer(void (*new_observer)(const jp_region *region)) {
    jp_os_lock(JP_LOCK_CODE);
    observe_deferred();
    open_code.observer = new_observer;
    for (const jitprof_region *handle = open_code.newest; open_code.observer && handle;
         handle = handle->older)
        open_code.observer(handle->current);
    jp_os_unlock(JP_LOCK_CODE);
}
