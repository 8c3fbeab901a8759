/* The true frames come from single-stepping: each call is noted as it is made, and forgotten once
 * the stack pointer has risen past it. That holds across tail jumps, longjmp and exceptions. */
#include "verify/verify.h"

#include <stdio.h>

#include "base/errors.h"
#include "os/os.h"
#include "registry/generated_code.h"
#include "registry/registry.h"
#include "verify/check_rule.h"
#include "verify/single_step.h"

enum {
    DEEPEST = 1 << 22, /* calls that 32 MB of stack can hold; only those made cost memory */
    LONGEST_INSTRUCTION = 15,
};

struct jp_verifier {
    uintptr_t start, end; /* the region itself may be updated or closed during the call */
    uint32_t process;
    jitprof_verdict verdict;
    uintptr_t last_ip, last_sp;
    uintptr_t own_frame; /* jitprof_verify's, if that makes the call */
    bool was_abandoned;
    jp_rule_scratch scratch;
    size_t depth;
    jp_true_caller callers[DEEPEST];
};

static bool is_undecided(const jp_verifier *verifier) {
    return verifier->verdict.finding == JITPROF_NEVER_ENTERED ||
           verifier->verdict.finding == JITPROF_RULES_RIGHT;
}

JP_READS_ANYTHING static void note_place(jp_verifier *verifier, uintptr_t instruction,
                                         jp_memory *memory) {
    jitprof_verdict *verdict = &verifier->verdict;
    verdict->registered.code_offset = (uint32_t)(instruction - verifier->start);
    verdict->right.code_offset = verdict->registered.code_offset;
    for (uintptr_t at = instruction; verdict->code_size < sizeof verdict->code &&
                                     at < verifier->end && jp_memory_is_readable(memory, at, 1);
         at++)
        verdict->code[verdict->code_size++] = *(const uint8_t *)at;
}

static void check(jp_verifier *verifier, uintptr_t instruction, jp_true_frame frame) {
    if (instruction < verifier->start || instruction >= verifier->end || !is_undecided(verifier))
        return;
    if (verifier->depth == 0) { /* only a change of stacks gets here without a call */
        verifier->verdict.finding = JITPROF_NOT_FOLLOWED;
        return;
    }
    frame.caller = verifier->callers[verifier->depth - 1];
    unsigned ticket = jp_registry_enter();
    const jp_region *region = jp_registry_find(instruction);
    if (region && region->lifetime == JP_REGISTERED)
        jp_verify_rule(region, &frame, &verifier->scratch, &verifier->verdict);
    jp_registry_leave(ticket);
    if (!is_undecided(verifier))
        note_place(verifier, instruction, frame.memory);
}

/* The return address, if the last instruction was a call; else 0. A call to the next instruction
 * only pushes its address. */
static uintptr_t find_new_call(const jp_verifier *verifier, const jp_registers *now,
                               jp_memory *memory) {
    uintptr_t sp = now->value[JP_SP], pushed;
    if (sp != verifier->last_sp - JP_RETURN_ADDRESS_DEPTH || !jp_memory_read(memory, sp, &pushed))
        return 0;
    size_t length = pushed - verifier->last_ip;
    bool follows_last_instruction = length > 0 && length <= LONGEST_INSTRUCTION;
    bool has_jumped = now->value[JP_IP] - verifier->last_ip > length;
    if (!follows_last_instruction || !has_jumped ||
        !jp_memory_is_readable(memory, verifier->last_ip, length))
        return 0;
    return jp_code_ends_in_call((const uint8_t *)pushed, length) ? pushed : 0;
}

/* Checks the calling frame as a walk from the callee would meet it, and then enters the callee. */
static void follow_call(jp_verifier *verifier, const jp_registers *callee, uintptr_t return_address,
                        jp_memory *memory) {
    jp_registers caller = *callee;
    caller.known &= JP_CALLEE_SAVED;
    jp_registers_set(&caller, JP_IP, return_address);
    jp_registers_set(&caller, JP_SP, verifier->last_sp);
    check(verifier, verifier->last_ip, (jp_true_frame){.registers = &caller, .memory = memory});
    if (verifier->depth < DEEPEST)
        verifier->callers[verifier->depth++] =
            (jp_true_caller){verifier->last_sp, caller.value[JP_FP]};
    else if (is_undecided(verifier))
        verifier->verdict.finding = JITPROF_NOT_FOLLOWED;
}

static bool observe(const jp_registers *now, void *data) {
    jp_verifier *verifier = data;
    uintptr_t ip = now->value[JP_IP], sp = now->value[JP_SP];
    if (verifier->own_frame && sp > verifier->own_frame) {
        verifier->was_abandoned = true;
        return false;
    }
    jp_stack unknown = {0};
    jp_memory memory = {.own = &unknown, .probe = jp_os_is_readable};
    uintptr_t return_address = find_new_call(verifier, now, &memory);
    if (return_address)
        follow_call(verifier, now, return_address, &memory);
    while (verifier->depth > 0 && sp >= verifier->callers[verifier->depth - 1].sp)
        verifier->depth--;
    check(verifier, ip, (jp_true_frame){.registers = now, .interrupted = true, .memory = &memory});
    verifier->last_ip = ip;
    verifier->last_sp = sp;
    return is_undecided(verifier);
}

static const char *name_base(jitprof_rule rule) {
    return rule.base == JITPROF_FP ? "fp" : "sp";
}

typedef struct {
    char text[48];
} phrase;

static phrase place_fp(jitprof_rule rule) {
    phrase place = {"nowhere"};
    if (rule.saved_fp == JP_FP_UNCHANGED)
        place = (phrase){"in its register"};
    else if (rule.saved_fp != JP_FP_LOST)
        snprintf(place.text, sizeof place.text, "at saved_fp=%d", rule.saved_fp);
    return place;
}

static int explain(const jitprof_verdict *verdict) {
    jitprof_rule registered = verdict->registered, right = verdict->right;
    switch (verdict->finding) {
    case JITPROF_RULES_RIGHT:
        return 0;
    case JITPROF_RULE_MISSING:
        return jp_fail("no rule finds the return address at code offset %u; the right stack offset "
                       "is %s+%d",
                       right.code_offset, name_base(right), right.stack_offset);
    case JITPROF_STACK_OFFSET_WRONG:
        return jp_fail("the rule at code offset %u has the stack offset %s%+d; the right one is "
                       "%s+%d",
                       right.code_offset, name_base(registered), registered.stack_offset,
                       name_base(right), right.stack_offset);
    case JITPROF_SAVED_FP_WRONG:
        return jp_fail("the rule at code offset %u has the caller's frame pointer %s; it is %s",
                       right.code_offset, place_fp(registered).text, place_fp(right).text);
    case JITPROF_NEVER_ENTERED:
        return jp_fail("the call never entered the region on this thread, so nothing was checked");
    default:
        return jp_fail("the call could not be stepped to its end: it changed stacks, jumped out of "
                       "a signal handler or ran under a debugger");
    }
}

int jp_verify_begin(const jitprof_region *region, jp_verifier **started) {
    jp_verifier *verifier = jp_pages_map(sizeof *verifier);
    if (!verifier)
        return jp_fail("there is no memory to verify with");
    jp_os_lock(JP_LOCK_CODE);
    verifier->start = region->current->start;
    verifier->end = region->current->end;
    jp_os_unlock(JP_LOCK_CODE);
    verifier->process = jp_os_process_id();
    verifier->verdict.finding = JITPROF_NEVER_ENTERED;
    if (!jp_stepping_start(observe, verifier)) {
        jp_pages_unmap(verifier, sizeof *verifier);
        return jp_fail("this thread is already verifying; verify one region at a time");
    }
    *started = verifier;
    return 0;
}

int jp_verify_end(jp_verifier *verifier, jitprof_verdict *verdict) {
    bool was_followed = jp_stepping_stop() && !verifier->was_abandoned;
    if (!was_followed && is_undecided(verifier))
        verifier->verdict.finding = JITPROF_NOT_FOLLOWED;
    bool is_forked_child = verifier->process != jp_os_process_id(); /* the parent reports */
    *verdict = is_forked_child ? (jitprof_verdict){0} : verifier->verdict;
    jp_pages_unmap(verifier, sizeof *verifier);
    return explain(verdict);
}

int jitprof_verify(const jitprof_region *region, void (*call)(void *data), void *data,
                   jitprof_verdict *verdict) {
    jitprof_verdict unwanted;
    verdict = verdict ? verdict : &unwanted;
    *verdict = (jitprof_verdict){.finding = JITPROF_NOT_FOLLOWED};
    if (!region || !call)
        return jp_fail("verifying needs a region and a function to call");
    jp_verifier *verifier = NULL;
    if (jp_verify_begin(region, &verifier))
        return -1;
    /* A longjmp past this frame must not leave the thread stepping for ever. */
    verifier->own_frame = (uintptr_t)__builtin_frame_address(0);
    call(data);
    return jp_verify_end(verifier, verdict);
}
