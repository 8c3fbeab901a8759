#include "unwind/region_hooks.h"

#include <string.h>

#include "os/os.h"
#include "registry/interned.h"
#include "registry/registry.h"

/* Only the thread and its own handler use these, and a handler puts back what it found. */
static JP_THREAD_LOCAL jp_hook_results *volatile current;
static JP_THREAD_LOCAL jp_memory *volatile readable; /* NULL outside a hook */

void jp_hooks_prepare_thread(void) {
    current = NULL;
    readable = NULL;
}

void jp_hooks_begin(jp_hook_results *results, jp_memory *memory) {
    results->outer = current;
    results->memory = memory;
    results->asked_count = results->noted_count = 0;
    results->stack = NULL;
    current = results;
}

static intptr_t ask_offset(const jp_region *region, const jitprof_registers *at,
                           jitprof_saved *saved, jp_memory *memory) {
    jp_hook_results *results = current;
    if (region->read_frames && results && results->memory == memory &&
        results->asked_count < JP_COUNT(results->asked))
        results->asked[results->asked_count++] = *at;
    jp_memory *before = readable;
    readable = memory;
    intptr_t offset = region->hook.ask(at, saved, region->hook.data);
    readable = before;
    return offset;
}

static jp_rule rule_under_hook(const jp_region **region, uintptr_t address, bool interrupted,
                               jp_memory *memory, jp_rule_scratch *scratch) {
    const jp_region *hooked = *region, *under = jp_registry_find_under(hooked, address);
    if (under && jp_region_is_present(under, memory)) {
        *region = under;
        return jp_region_find_rule(under, address, interrupted, scratch);
    }
    /* The range may be a whole arena, and parts of it gone, so read only what lies near. */
    enum { REACH = 2 * JP_PAGE };
    uintptr_t start = address - hooked->start > REACH ? address - REACH : hooked->start;
    uintptr_t end = hooked->end - address > REACH ? address + REACH : hooked->end;
    if (!jp_memory_is_readable(memory, start, end - start))
        return JP_NO_RULE;
    return jp_code_look_ahead((const uint8_t *)start, end - start, address - start + !interrupted,
                              scratch->look_ahead);
}

jp_rule jp_hooks_find_rule(const jp_region **region, const jitprof_registers *at, jp_memory *memory,
                           jp_rule_scratch *scratch) {
    if (memory->copies && !(*region)->read_frames) /* others read the stack in place */
        return JP_NO_RULE;
    jitprof_saved saved = {0};
    intptr_t offset = ask_offset(*region, at, &saved, memory);
    if (offset == JITPROF_NOT_MINE && !memory->copies)
        return rule_under_hook(region, at->ip - !at->interrupted, at->interrupted, memory, scratch);
    if (offset < JP_RETURN_ADDRESS_DEPTH || offset > INT32_MAX || saved.fp < 0 ||
        saved.fp > INT32_MAX || (JP_HAS_LINK_REGISTER && (saved.lr < 0 || saved.lr > INT16_MAX)))
        return JP_NO_RULE;
    return (jp_rule){.kind = JP_RULE_OFFSET,
                     .base = JP_SP,
                     .stack_offset = (int32_t)offset,
                     .saved_fp = (int32_t)saved.fp,
                     .saved_lr = JP_HAS_LINK_REGISTER ? (int16_t)saved.lr : 0};
}

void jp_hooks_with_reads(void (*function)(void *data), void *data) {
    jp_memory *before = readable, memory = {.own = &(jp_stack){0}, .probe = jp_os_is_readable};
    readable = &memory;
    function(data);
    readable = before;
}

const void *jitprof_read(uintptr_t address, size_t size) {
    jp_memory *memory = readable;
    return memory ? jp_memory_view(memory, (const void *)address, size) : NULL;
}

static void report(jp_guest_frame frame) {
    jp_guest_stack *stack = current ? current->stack : NULL;
    if (!stack)
        return;
    frame.anchor = current->anchor;
    if (stack->count < stack->capacity)
        stack->frames[stack->count++] = frame;
    else
        stack->doubt = JP_GAP_TOO_DEEP;
}

void jitprof_report_frame(uint64_t function_id, int line, int inlined) {
    uint32_t offset = (uint32_t)line < JP_LINE_LIMIT ? (uint32_t)line : 0;
    report((jp_guest_frame){function_id, .offset = offset + (inlined ? JP_LINE_IS_INLINED : 0),
                            .is_function = true});
}

void jitprof_report_code(uint64_t function_id) {
    if (jp_interned_find(function_id))
        report((jp_guest_frame){function_id, .names_native_frame = true});
}

void jitprof_report_state(jitprof_state state) {
    if (current && current->stack)
        current->state = state;
}

/* NULL if the stack has too many different hooks. */
static void *notes_for(jp_hook_results *results, const jp_region *region) {
    for (size_t i = 0; i < results->noted_count; i++) {
        const jp_region *noted = results->noted[i].region;
        if (noted->read_frames == region->read_frames && noted->frames_data == region->frames_data)
            return results->noted[i].bytes;
    }
    if (results->noted_count == JP_COUNT(results->noted))
        return NULL;
    results->noted[results->noted_count].region = region;
    return memset(results->noted[results->noted_count++].bytes, 0, JITPROF_NOTES_SIZE);
}

static jitprof_native_frame frame_at(jp_hook_results *results, const jp_registers *leaf,
                                     const jp_walk *walk, const jp_step *step) {
    bool is_leaf = step->sp == leaf->value[JP_SP] && step->address == leaf->value[JP_IP];
    jitprof_native_frame frame = {
        .at = {.ip = step->address + !is_leaf, .sp = step->sp, .interrupted = is_leaf},
        .caller_sp = step[1].sp,
        .callee_ip = step > walk->steps ? step[-1].address : 0,
        .registers = is_leaf && leaf->known == JP_ALL_REGISTERS ? leaf->value : NULL,
        .notes = notes_for(results, step->region),
    };
    if (frame.registers)
        frame.at.fp = frame.registers[JP_FP];
    for (size_t i = 0; i < results->asked_count; i++)
        if (results->asked[i].sp == step->sp)
            frame.at = results->asked[i];
    return frame;
}

static void ask_for_frames(jp_hook_results *results, const jitprof_native_frame *frame,
                           const jp_region *region, jp_guest_stack *stack) {
    size_t count_before = stack->count;
    jp_memory *before = readable;
    readable = results->memory;
    results->stack = stack;
    results->anchor = frame->at.sp;
    results->state = JITPROF_STATE_AUTOMATIC;
    if (!frame->notes || region->read_frames(frame, region->frames_data) != 0) {
        stack->count = count_before;
        report((jp_guest_frame){.offset = JP_GAP_GUEST_FRAMES, .is_gap = true});
    }
    results->stack = NULL;
    readable = before;
}

uintptr_t jp_hooks_finish(jp_hook_results *results, const jp_registers *leaf, const jp_walk *walk,
                          jp_guest_stack *stack) {
    uintptr_t stated_at = 0;
    bool is_state_open = true; /* until the innermost generated code has been asked */
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++) {
        const jp_region *region = step->region;
        /* A walk that ends in this frame has not found its extent. */
        if (region->read_frames && step[1].sp > step->sp) {
            jitprof_native_frame frame = frame_at(results, leaf, walk, step);
            ask_for_frames(results, &frame, region, stack);
            if (is_state_open && results->state) {
                stack->state = results->state;
                stated_at = step->sp;
                is_state_open = false;
            }
        } else if (region->annotations && !region->annotations->is_function) {
            is_state_open = false;
        }
    }
    current = results->outer;
    return stated_at;
}
