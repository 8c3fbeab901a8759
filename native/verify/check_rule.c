#include "verify/check_rule.h"
#include "unwind/region_hooks.h"

/* What a rule makes of a frame. */
typedef struct {
    jitprof_rule rule;
    uintptr_t caller_sp;
    bool finds_fp;
} claim;

static uintptr_t address_of(const jp_true_frame *frame) {
    return frame->registers->value[JP_IP] - !frame->interrupted;
}

/* Below this, a callee or a signal handler may write. */
static uintptr_t bottom_of(const jp_true_frame *frame) {
    return frame->registers->value[JP_SP] - (frame->interrupted ? JP_RED_ZONE : 0);
}

static bool holds_callers_fp(const jp_true_frame *frame, int32_t saved_fp) {
    if (saved_fp == JP_FP_UNCHANGED)
        return frame->registers->value[JP_FP] == frame->caller.fp;
    uintptr_t slot = frame->caller.sp - (uintptr_t)saved_fp, value;
    return saved_fp > 0 && slot >= bottom_of(frame) &&
           jp_memory_read(frame->memory, slot, &value) && value == frame->caller.fp;
}

static int32_t find_callers_fp(const jp_true_frame *frame) {
    enum { FARTHEST = 1 << 20 }; /* a frame that has changed stacks can seem to have any size */
    for (int32_t depth = 0; depth <= FARTHEST; depth += sizeof(uintptr_t))
        if (holds_callers_fp(frame, depth))
            return depth;
    return JP_FP_LOST;
}

/* The right rule that is most like the registered one. */
static jitprof_rule correct(const jp_true_frame *frame, jitprof_rule registered) {
    uintptr_t sp = frame->registers->value[JP_SP], fp = frame->registers->value[JP_FP];
    bool from_fp = registered.base == JITPROF_FP && sp <= fp && fp < frame->caller.sp;
    return (jitprof_rule){
        .base = from_fp ? JITPROF_FP : JITPROF_SP,
        .stack_offset = (int32_t)(frame->caller.sp - (from_fp ? fp : sp)),
        .saved_fp = holds_callers_fp(frame, registered.saved_fp) ? registered.saved_fp
                                                                 : find_callers_fp(frame),
    };
}

static bool apply_offset(jp_rule rule, const jp_true_frame *frame, claim *out) {
    uintptr_t base;
    if (!jp_registers_get(frame->registers, rule.base, &base))
        return false;
    out->caller_sp = base + (uintptr_t)rule.stack_offset;
    uintptr_t stated_base = frame->registers->value[rule.base == JP_FP ? JP_FP : JP_SP];
    out->rule = (jitprof_rule){.base = rule.base == JP_FP ? JITPROF_FP : JITPROF_SP,
                               .stack_offset = (int32_t)(out->caller_sp - stated_base),
                               .saved_fp = rule.saved_fp};
    out->finds_fp = holds_callers_fp(frame, rule.saved_fp) ||
                    (rule.saved_fp == JP_FP_LOST && find_callers_fp(frame) == JP_FP_LOST);
    return true;
}

static bool apply_cfi(const jp_region *region, const jp_true_frame *frame, jp_cfi_scratch *scratch,
                      claim *out) {
    jp_fde fde;
    jp_registers caller;
    if (!jp_region_find_fde(region, address_of(frame), &fde))
        return false;
    const jp_cfi_row *row = jp_cfi_run(&fde, address_of(frame), scratch);
    if (!row || !jp_cfi_step(&fde, row, frame->registers, frame->memory, &caller))
        return false;

    /* CFI can place the return address apart from the caller's stack pointer. */
    uintptr_t return_address, fp;
    out->caller_sp = caller.value[JP_SP];
    if (out->caller_sp == frame->caller.sp &&
        jp_memory_read(frame->memory, out->caller_sp - JP_RETURN_ADDRESS_DEPTH, &return_address) &&
        return_address != caller.value[JP_IP])
        return false;

    const jp_cfi_column *column = &row->columns[JP_FP];
    out->rule.stack_offset = (int32_t)(out->caller_sp - frame->registers->value[JP_SP]);
    out->rule.saved_fp = column->location == JP_CFI_UNCHANGED   ? JP_FP_UNCHANGED
                         : column->location == JP_CFI_AT_OFFSET ? (int32_t)-column->number
                                                                : JP_FP_LOST;
    out->finds_fp = jp_registers_get(&caller, JP_FP, &fp) ? fp == frame->caller.fp
                                                          : find_callers_fp(frame) == JP_FP_LOST;
    return true;
}

/* As the unwinder does it, so *region changes if its hook disowns the frame. */
static jp_rule find_rule(const jp_region **region, const jp_true_frame *frame,
                         jp_rule_scratch *scratch) {
    const uintptr_t *value = frame->registers->value, address = address_of(frame);
    jitprof_registers at = {value[JP_IP], value[JP_SP], value[JP_FP], 0, frame->interrupted};
    jp_rule rule = jp_region_find_rule(*region, address, frame->interrupted, scratch);
    return rule.kind == JP_RULE_HOOK ? jp_hooks_find_rule(region, &at, frame->memory, scratch)
                                     : rule;
}

void jp_verify_rule(const jp_region *region, const jp_true_frame *frame, jp_rule_scratch *scratch,
                    jitprof_verdict *verdict) {
    jp_rule rule = find_rule(&region, frame, scratch);
    claim made = {0};
    bool has_rule =
        (rule.kind == JP_RULE_OFFSET && apply_offset(rule, frame, &made)) ||
        (rule.kind == JP_RULE_COMPLEX && apply_cfi(region, frame, &scratch->cfi, &made));
    verdict->finding = !has_rule                            ? JITPROF_RULE_MISSING
                       : made.caller_sp != frame->caller.sp ? JITPROF_STACK_OFFSET_WRONG
                       : !made.finds_fp                     ? JITPROF_SAVED_FP_WRONG
                                                            : JITPROF_RULES_RIGHT;
    if (verdict->finding != JITPROF_RULES_RIGHT) {
        verdict->registered = made.rule;
        verdict->right = correct(frame, made.rule);
    }
}
