/* Nearly every frame needs only the stack and frame pointers, so the loop tracks only those and
 * reads its rules from a cache. For the rare frame that needs more, it goes back and replays the
 * frames so far with every register. */
#include "unwind/unwind.h"

#include <string.h>

#include "registry/registry.h"
#include "unwind/region_hooks.h"
#include "unwind/signal_frame.h"

/* As a stamp, this is compared with the one that stays 0. */
enum { NEVER_FRESH = JP_UNLISTED };

/* In the cache, a kind of rule: an offset from sp, to a frame that holds all that the rule reads.
 */
enum { WITHIN_FRAME = JP_RULE_HOOK + 1 };

enum { WORD = sizeof(uintptr_t) };

typedef jp_position position;

static void begin_walk(jp_unwinder *unwinder) {
    for (int lifetime = 0; lifetime < JP_LIFETIME_COUNT; lifetime++) {
        uint64_t stamp = jp_registry_stamp(lifetime);
        /* The cache keeps 16 bits of a stamp, which must not come round again. */
        if ((stamp ^ unwinder->stamps[lifetime]) >> 16)
            memset(unwinder->cache, 0, sizeof unwinder->cache);
        unwinder->stamps[lifetime] = stamp;
    }
    memset(unwinder->present, 0, sizeof unwinder->present);
    unwinder->unlisted_count = 0;
    unwinder->replayed_steps = 0;
}

static bool is_present(jp_unwinder *unwinder, const jp_region *region, jp_memory *memory) {
    const jp_region **checked = &unwinder->present[region->id % JP_COUNT(unwinder->present)];
    if (*checked != region && !jp_region_is_present(region, memory))
        return false;
    *checked = region;
    return true;
}

static const jp_region *find_region(jp_unwinder *unwinder, uintptr_t address, jp_memory *memory) {
    const jp_region *region = jp_registry_find(address);
    if (region && is_present(unwinder, region, memory))
        return region;
    for (size_t i = 0; i < unwinder->unlisted_count; i++) {
        region = &unwinder->unlisted[i].region;
        if (region->start <= address && address < region->end)
            return region;
    }
    if (unwinder->unlisted_count == JP_COUNT(unwinder->unlisted) ||
        !jp_libraries_find_unlisted(address, memory, &unwinder->unlisted[unwinder->unlisted_count]))
        return NULL;
    return &unwinder->unlisted[unwinder->unlisted_count++].region;
}

/* A wrong rule makes any word look like a return address. Few of them follow a call. */
static bool is_return_address(const jp_region *region, uintptr_t address, jp_memory *memory) {
    size_t count = address + 1 - region->start;
    count = count < JP_LONGEST_CALL ? count : JP_LONGEST_CALL;
    const uint8_t *code = (const uint8_t *)address + 1 - count;
    if (region->lifetime == JP_REGISTERED && !(code = jp_memory_view(memory, code, count)))
        return false;
    jp_fde fde;
    return jp_code_ends_in_call(code + count, count) ||
           (jp_region_find_fde(region, address, &fde) && fde.is_signal_frame &&
            !jp_signal_frame_is_at(address + 1, memory));
}

static jp_rule find_rule(jp_unwinder *unwinder, const jp_region *region, uintptr_t address,
                         bool interrupted) {
    jp_cfi_scratch *cfi = &unwinder->scratch.cfi;
    if (!interrupted || region->lifetime != JP_PERMANENT)
        return jp_region_find_rule(region, address, interrupted, &unwinder->scratch);
    for (const jp_cached_row *row = unwinder->rows; row < unwinder->rows + JP_COUNT(unwinder->rows);
         row++)
        if (row->start <= address && address < row->end)
            return row->rule;
    cfi->row_start = cfi->row_end = 0;
    jp_rule rule = jp_region_find_rule(region, address, interrupted, &unwinder->scratch);
    if (rule.kind != JP_RULE_NONE && cfi->row_end)
        unwinder->rows[++unwinder->newest_row % JP_COUNT(unwinder->rows)] =
            (jp_cached_row){cfi->row_start, cfi->row_end, rule};
    return rule;
}

#ifdef JP_ON_AARCH64
static void correct_cfi(const jp_region *region, uintptr_t address, jp_memory *memory,
                        jp_rule *rule) {
    enum { REACH = 96 };
    bool is_from_dwarf = region->source == JP_FROM_FDES ||
                         (region->source == JP_FROM_LIBRARY && !region->library.format);
    if (rule->kind != JP_RULE_OFFSET || !is_from_dwarf)
        return;
    uintptr_t start = address - region->start > REACH ? address - REACH : region->start;
    size_t size = (region->end - address > REACH ? address + REACH : region->end) - start;
    const uint8_t *code = (const uint8_t *)start;
    if (region->lifetime != JP_REGISTERED || (code = jp_memory_view(memory, code, size)))
        *rule = jp_code_correct_rule(*rule, code, size, address - start);
}
#endif

JP_NOINLINE static enum jp_gap fill_entry(jp_unwinder *unwinder, uintptr_t address,
                                          bool interrupted, jp_memory *memory,
                                          jp_cached_rule *entry) {
    const jp_region *region = find_region(unwinder, address, memory);
    if (!region)
        return JP_GAP_UNKNOWN_CODE;
    if (!interrupted && !is_return_address(region, address, memory))
        return JP_GAP_BAD_STACK;
    *entry = (jp_cached_rule){
        .address = address,
        .region = region,
        .stamp = region->lifetime == JP_UNLISTED ? NEVER_FRESH
                                                 : (uint16_t)unwinder->stamps[region->lifetime],
        .rule = find_rule(unwinder, region, address, interrupted),
    };
    jp_rule *rule = &entry->rule;
#ifdef JP_ON_AARCH64
    if (interrupted)
        correct_cfi(region, address, memory, rule);
#endif
    int32_t depth = jp_rule_return_depth(*rule);
    if (rule->kind == JP_RULE_OFFSET && rule->base == JP_SP && rule->saved_fp >= 0 &&
        depth >= WORD && rule->stack_offset >= depth && rule->stack_offset >= rule->saved_fp)
        rule->kind = WITHIN_FRAME;
    return JP_GAP_NONE;
}

/* The address's entry or, if it has none, one that it may have. `prediction` is tried first. */
static jp_cached_rule *entry_for(jp_unwinder *unwinder, uintptr_t address, uint16_t *prediction) {
    if (unwinder->cache[*prediction].address != address) {
        uint16_t *indexed =
            &unwinder->index[(uint32_t)address * 0x9e3779b1u >> (31 - JP_RULE_CACHE_BITS)];
        if (unwinder->cache[*indexed].address != address)
            *indexed = ++unwinder->newest_entry % (1 << JP_RULE_CACHE_BITS);
        *prediction = *indexed;
    }
    return &unwinder->cache[*prediction];
}

static inline bool has_current_stamp(const jp_unwinder *unwinder, const jp_cached_rule *entry) {
    return entry->stamp == (uint16_t)unwinder->stamps[entry->stamp % JP_STAMP_STEP];
}

/* The region is not touched before the stamp has shown that it still exists. */
static bool is_fresh(jp_unwinder *unwinder, const jp_cached_rule *entry, uintptr_t address,
                     jp_memory *memory) {
    return entry->address == address && entry->region && has_current_stamp(unwinder, entry) &&
           (entry->stamp % JP_STAMP_STEP != JP_UNLOADABLE ||
            is_present(unwinder, entry->region, memory));
}

/* Moves `at` to the caller, whose stack pointer the rule has put at `caller_sp`. */
static inline bool step_by_offset(jp_rule rule, uintptr_t caller_sp, jp_memory *memory,
                                  position *at) {
    uintptr_t depth = (uintptr_t)jp_rule_return_depth(rule), return_address = at->lr;
    /* Only a function that is making no call can leave its return address in the link register,
     * and only such a one can do without a frame. */
    if (depth == 0 ? !return_address || caller_sp < at->sp
                   : caller_sp <= at->sp ||
                         !jp_memory_read_stack(memory, caller_sp - depth, &return_address))
        return false;
    if (rule.saved_fp != JP_FP_UNCHANGED)
        at->has_fp = rule.saved_fp != JP_FP_LOST &&
                     jp_memory_read_stack(memory, caller_sp - (uintptr_t)rule.saved_fp, &at->fp);
    at->address = jp_without_signature(return_address) - 1;
    if (JP_HAS_LINK_REGISTER)
        at->lr = 0;
    at->sp = caller_sp;
    at->interrupted = false;
    return true;
}

static position position_of(const jp_registers *registers, bool interrupted) {
    position at = {.address = registers->value[JP_IP] - !interrupted,
                   .sp = registers->value[JP_SP],
                   .interrupted = interrupted,
                   .lr = interrupted ? jp_registers_link(registers) : 0};
    at.has_fp = jp_registers_get(registers, JP_FP, &at.fp);
    return at;
}

static void registers_of(const position *at, jp_registers *registers) {
    registers->known = 0;
    jp_registers_set(registers, JP_IP, at->address + !at->interrupted);
    jp_registers_set(registers, JP_SP, at->sp);
    if (at->has_fp)
        jp_registers_set(registers, JP_FP, at->fp);
    jp_registers_set_link(registers, at->lr);
}

/* *region changes if the hook disowns the frame and another region lies under it. */
static jp_rule rule_by_hook(jp_unwinder *unwinder, const jp_region **region, const position *at,
                            jp_memory *memory) {
    jitprof_registers registers = {.ip = at->address + !at->interrupted,
                                   .sp = at->sp,
                                   .fp = at->has_fp ? at->fp : 0,
                                   .lr = jp_without_signature(at->lr),
                                   .interrupted = at->interrupted};
    return jp_hooks_find_rule(region, &registers, memory, &unwinder->scratch);
}

/* Replaces a frame's registers by its caller's, keeping as many as its rules can recover. */
static bool step_fully(jp_unwinder *unwinder, const jp_step *step, jp_memory *memory,
                       jp_registers *registers, bool *caller_interrupted) {
    jp_fde fde;
    if (jp_region_find_fde(step->region, step->address, &fde)) {
        const jp_cfi_row *row =
            jp_region_find_row(step->region, &fde, step->address,
                               registers->value[JP_IP] == step->address, &unwinder->scratch);
        if (!row || !jp_cfi_step(&fde, row, registers, memory, &unwinder->caller))
            return false;
        *registers = unwinder->caller;
        *caller_interrupted = fde.is_signal_frame;
        return true;
    }
    position at = position_of(registers, registers->value[JP_IP] == step->address);
    jp_rule rule =
        jp_region_find_rule(step->region, step->address, at.interrupted, &unwinder->scratch);
    const jp_region *region = step->region;
    if (rule.kind == JP_RULE_HOOK)
        rule = rule_by_hook(unwinder, &region, &at, memory);
    uintptr_t base;
    if (rule.kind == JP_RULE_IN_REGISTER && jp_registers_get(registers, rule.base, &base)) {
        jp_registers_set(registers, JP_IP, jp_without_signature(base));
        jp_registers_set_link(registers, 0);
        *caller_interrupted = false;
        return true;
    }
    jp_memory_enter_stack(memory, at.sp);
    if (rule.kind != JP_RULE_OFFSET || !jp_registers_get(registers, rule.base, &base) ||
        !step_by_offset(rule, base + (uintptr_t)rule.stack_offset, memory, &at))
        return false;
    registers_of(&at, registers);
    *caller_interrupted = false;
    return true;
}

/* Steps over the last frame of the walk, whose rule is more than an offset from sp or fp. */
JP_NOINLINE static bool step_with_replay(jp_unwinder *unwinder, const jp_registers *leaf,
                                         const jp_walk *walk, jp_memory *memory, position *at) {
    jp_registers *registers = &unwinder->partial;
    bool interrupted = false;
    registers_of(at, registers);
    if (!step_fully(unwinder, &walk->steps[walk->count - 1], memory, registers, &interrupted)) {
        registers = &unwinder->replayed;
        if (unwinder->replayed_steps == 0)
            *registers = *leaf;
        while (unwinder->replayed_steps < walk->count)
            if (!step_fully(unwinder, &walk->steps[unwinder->replayed_steps++], memory, registers,
                            &interrupted))
                return false;
    }
    position caller = position_of(registers, interrupted);
    if (caller.sp == at->sp && caller.address == at->address)
        return false;
    *at = caller;
    jp_memory_enter_stack(memory, at->sp); /* a signal handler may have had a stack of its own */
    return true;
}

/* The common case, with nothing else in the loop: the caller is the next entry or the one of last
 * time, its rule is an offset, and its frame lies in what is known to be stack. Predicting the
 * entry lets the processor run ahead; a hash would make each frame wait for the return address of
 * the one before. `entry` is that of the walk's last step, before and after. */
JP_NOINLINE JP_READS_ANYTHING static jp_cached_rule *
follow_predictions(jp_unwinder *unwinder, jp_cached_rule *entry, uintptr_t stack_end, position *at,
                   jp_walk *walk) {
    uintptr_t address = at->address, sp = at->sp, fp = at->fp;
    jp_step *step = walk->steps + walk->count, *const last = walk->steps + walk->capacity - 1;
    /* These have been checked in this walk. A library that can be unloaded needs more than that. */
    const jp_region *region = entry->region;
    uint16_t stamp = entry->stamp;
    if (stamp == NEVER_FRESH)
        return entry;
    for (; step < last; step++) {
        jp_cached_rule *prediction = entry + 1;
        if (JP_UNLIKELY(prediction->address != address)) {
            prediction = &unwinder->cache[entry->caller];
            if (prediction->address != address)
                break;
        }
        if (JP_UNLIKELY(prediction->region != region || prediction->stamp != stamp)) {
            region = prediction->region;
            stamp = prediction->stamp;
            if (!has_current_stamp(unwinder, prediction) || stamp % JP_STAMP_STEP == JP_UNLOADABLE)
                break;
        }
        uintptr_t caller_sp = sp + (uintptr_t)prediction->rule.stack_offset;
        uintptr_t saved_fp = (uintptr_t)prediction->rule.saved_fp; /* huge if it is lost */
        uintptr_t depth = (uintptr_t)jp_rule_return_depth(prediction->rule);
        if (JP_UNLIKELY(prediction->rule.kind != WITHIN_FRAME)) {
            caller_sp += fp - sp;
            if (prediction->rule.kind != JP_RULE_OFFSET || prediction->rule.base != JP_FP ||
                caller_sp <= sp || saved_fp > caller_sp - sp ||
                (JP_HAS_LINK_REGISTER && (depth < WORD || depth > caller_sp - sp)))
                break;
        }
        if (JP_UNLIKELY(caller_sp > stack_end))
            break;
        *step = (jp_step){address, sp, region};
        if (saved_fp != JP_FP_UNCHANGED)
            fp = *(const jp_unaligned_word *)(caller_sp - saved_fp);
        address = jp_without_signature(*(const jp_unaligned_word *)(caller_sp - depth)) - 1;
        sp = caller_sp;
        entry = prediction;
    }
    walk->count = (size_t)(step - walk->steps);
    *at = (position){address, sp, fp, .has_fp = true};
    return entry;
}

/* Adds the frame where the walk stands, and moves on. Returns its entry, or NULL at the end. */
static jp_cached_rule *take_step(jp_unwinder *unwinder, const jp_registers *leaf, jp_memory *memory,
                                 uint16_t *prediction, position *at, jp_walk *walk) {
    jp_cached_rule *entry = entry_for(unwinder, at->address, prediction);
    if (!is_fresh(unwinder, entry, at->address, memory) &&
        (walk->end = fill_entry(unwinder, at->address, at->interrupted, memory, entry)))
        return NULL;
    walk->steps[walk->count++] = (jp_step){at->address, at->sp, entry->region};

    jp_rule rule = entry->rule;
    if (rule.kind == WITHIN_FRAME)
        rule.kind = JP_RULE_OFFSET;
    if (rule.kind == JP_RULE_HOOK)
        rule = rule_by_hook(unwinder, &walk->steps[walk->count - 1].region, at, memory);
    if (rule.kind == JP_RULE_ROOT || rule.kind == JP_RULE_NONE) {
        walk->end = rule.kind == JP_RULE_ROOT ? JP_GAP_NONE : JP_GAP_NO_RULE;
        return NULL;
    }
    /* The system does not report a blocked thread's frame pointer, but the code may do without it.
     */
    if (memory->copies && rule.base == JP_FP && !at->has_fp)
        rule = jp_region_rule_from_code(entry->region, at->address, at->interrupted,
                                        &unwinder->scratch);
    bool is_plain =
        rule.kind == JP_RULE_OFFSET && (rule.base == JP_SP || (rule.base == JP_FP && at->has_fp));
    uintptr_t caller_sp = (rule.base == JP_SP ? at->sp : at->fp) + (uintptr_t)rule.stack_offset;
    if (is_plain ? step_by_offset(rule, caller_sp, memory, at)
                 : step_with_replay(unwinder, leaf, walk, memory, at))
        return entry;
    walk->end = memory->copies ? JP_GAP_NATIVE_FRAMES : JP_GAP_BAD_STACK;
    return NULL;
}

/* The frame that the signal interrupted becomes the start for any replay. */
static bool cross_signal_frame(jp_unwinder *unwinder, jp_memory *memory, position *at,
                               const jp_walk *walk) {
    if (walk->end == JP_GAP_NONE ||
        !jp_signal_frame_is_at(at->address + !at->interrupted, memory) ||
        !jp_signal_frame_read(at->sp, memory, &unwinder->replayed))
        return false;
    unwinder->replayed_steps = walk->count;
    *at = position_of(&unwinder->replayed, true);
    jp_memory_enter_stack(memory, at->sp);
    return true;
}

static void walk_from(jp_unwinder *unwinder, const jp_registers *registers, bool interrupted,
                      jp_memory *memory, jp_walk *walk) {
    enum { MOST_SIGNAL_FRAMES = 64 };
    int signal_frames = 0;
    position at = position_of(registers, interrupted);
    jp_memory_enter_stack(memory, at.sp);
    for (jp_cached_rule before_leaf = {0}, *callee = &before_leaf;;) {
        if (walk->count == walk->capacity - 1) {
            walk->end = JP_GAP_TOO_DEEP;
            break;
        }
        if (!(callee = take_step(unwinder, registers, memory, &callee->caller, &at, walk))) {
            if (++signal_frames > MOST_SIGNAL_FRAMES ||
                !cross_signal_frame(unwinder, memory, &at, walk))
                break;
            registers = &unwinder->replayed;
            callee = &before_leaf;
        }
        if (at.has_fp && !at.interrupted && at.sp >= memory->low + JP_RETURN_ADDRESS_DEPTH)
            callee = follow_predictions(unwinder, callee, memory->high, &at, walk);
    }
    walk->steps[walk->count] = (jp_step){.sp = at.sp};
    walk->stop = at;
}

void jp_unwind(jp_unwinder *unwinder, const jp_registers *registers, jp_memory *memory,
               jp_walk *walk) {
    begin_walk(unwinder);
    walk->count = 0;
    walk_from(unwinder, registers, true, memory, walk);
}

void jp_unwind_further(jp_unwinder *unwinder, jp_memory *memory, jp_walk *walk) {
    /* A replay cannot cross what stopped the walk, so it begins here too. */
    registers_of(&walk->stop, &unwinder->replayed);
    unwinder->replayed_steps = walk->count;
    walk_from(unwinder, &unwinder->replayed, walk->stop.interrupted, memory, walk);
}
