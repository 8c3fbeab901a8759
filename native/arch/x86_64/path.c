/* A depth-first search for a return. Any path will do, since all must leave the stack alike. */
#include "arch/path.h"
#include "arch/machine_code.h"
#include "arch/x86_64/machine.h"

enum { MOST_PATHS = 96 };

typedef struct {
    size_t offset;
    jp_value sp_at_call; /* at the latest call, if there was one */
    bool jumped_far;
    jp_machine machine;
} path;

typedef struct {
    size_t count;
    path paths[MOST_PATHS];
} path_stack;

typedef struct {
    const uint8_t *code;
    size_t size;
    jp_search_budget budget;
    path current;
    jp_machine loop;
    path_stack branches;    /* the ways not taken */
    path_stack after_calls; /* tried last, because a call may never return */
} search;

_Static_assert(sizeof(search) <= JP_LOOK_AHEAD_SCRATCH_BYTES, "the scratch memory is too small");

static const jp_rule NO_RULE = {.kind = JP_RULE_NONE};

/* Returns the copy, or NULL if there is no room for it. */
static path *postpone(path_stack *stack, const path *current) {
    if (stack->count == MOST_PATHS)
        return NULL;
    stack->paths[stack->count] = *current;
    return &stack->paths[stack->count++];
}

/* A function keeps rsp aligned at its calls, as its caller did. Code entered by running on from a
 * call that never returns lacks a return address, so it comes out a word off. */
static bool is_aligned(const path *p, uint16_t base, int32_t offset) {
    return p->sp_at_call.kind != JP_VALUE_RELATIVE || p->sp_at_call.base != base ||
           (offset - p->sp_at_call.offset) % JP_STACK_ALIGNMENT == 0;
}

/* Notes that a call has just returned to p->offset. Fails if that cannot have happened. */
static bool resume_after_call(const search *s, path *p) {
    jp_value sp = p->machine.registers[JP_RSP];
    if (p->jumped_far)
        return false;
    if (sp.kind == JP_VALUE_RELATIVE) {
        if (!is_aligned(p, sp.base, sp.offset))
            return false;
        p->sp_at_call = sp;
    }
    /* Unoptimised code has one-byte nops of its own. */
    jp_instruction next;
    return jp_decode_at(s->code, s->size, p->offset, &next) &&
           (next.operation != JP_OP_PADDING || next.next == p->offset + 1);
}

/* Stricter than jp_code_ends_in_call, since a direct call's target can be checked here. */
static bool follows_call(const search *s, size_t offset) {
    for (size_t length = 2; length < JP_LONGEST_CALL && length <= offset; length++) {
        uint8_t opcode = s->code[offset - length];
        jp_instruction call;
        if ((opcode == 0xe8 || opcode == 0xff) &&
            jp_decode_at(s->code, s->size, offset - length, &call) && call.next == offset &&
            call.flow == JP_FLOW_CALL && (opcode == 0xff || call.target < s->size))
            return true;
    }
    return false;
}

/* Nobody knows how often a loop runs, so one that moves rsp leaves it unknown. */
static bool loop_moves_sp(search *s, const jp_instruction *branch) {
    if (branch->next - branch->target > JP_LONGEST_PUSH_LOOP)
        return false;
    jp_machine_start(&s->loop);
    jp_instruction in = {.next = branch->target};
    while (jp_decode_at(s->code, branch->next, in.next, &in) && in.flow == JP_FLOW_NEXT)
        jp_machine_step(&s->loop, &in);
    int32_t growth;
    return in.next == branch->next && (!jp_machine_growth(&s->loop, &growth) || growth != 0);
}

static bool go_to_target(path *p, const jp_instruction *jump) {
    p->offset = jump->target;
    if (!jp_jump_is_far(jump->next, jump->target))
        return true;
    p->jumped_far = true;
    jp_value sp = p->machine.registers[JP_RSP];
    return is_aligned(p, sp.base, sp.offset + JP_RETURN_ADDRESS_DEPTH);
}

static bool go_one_way(path *p, const jp_instruction *branch, bool taken) {
    jp_machine_branch(&p->machine, branch, taken);
    return !taken || go_to_target(p, branch);
}

/* Goes the way that leads further on, which skips loops' bodies, and leaves the other for later. */
static bool take_branch(search *s, const jp_instruction *branch) {
    path *p = &s->current;
    bool taken = branch->target >= branch->next;
    if (!taken && loop_moves_sp(s, branch))
        p->machine.registers[JP_RSP] = (jp_value){.kind = JP_VALUE_UNKNOWN};
    path *other = postpone(&s->branches, p);
    if (other && !go_one_way(other, branch, !taken))
        s->branches.count--;
    return go_one_way(p, branch, taken);
}

static jp_rule follow_path(search *s) {
    path *p = &s->current;
    jp_instruction in;
    while (jp_decode_at(s->code, s->size, p->offset, &in) &&
           jp_budget_take_instruction(&s->budget)) {
        jp_machine_step(&p->machine, &in);
        p->offset = in.next;
        switch (in.flow) {
        case JP_FLOW_NEXT:
        case JP_FLOW_UNLINKED: /* a library has been relocated */
            break;
        case JP_FLOW_BRANCH:
            if (!jp_budget_take_jump(&s->budget, in.next) || !take_branch(s, &in))
                return NO_RULE;
            break;
        case JP_FLOW_JUMP:
            if (!jp_budget_take_jump(&s->budget, in.next) || !go_to_target(p, &in))
                return NO_RULE;
            break;
        case JP_FLOW_CALL:
            if (in.operation == JP_OP_PROBE || resume_after_call(s, p))
                postpone(&s->after_calls, p);
            return NO_RULE;
        case JP_FLOW_RETURN:
        case JP_FLOW_LINKED: {
            jp_rule rule = jp_machine_rule_at_start(&p->machine, &in);
            return is_aligned(p, rule.base, rule.stack_offset) ? rule : NO_RULE;
        }
        default:
            return NO_RULE;
        }
    }
    return NO_RULE;
}

jp_rule jp_code_look_ahead(const uint8_t *code, size_t size, size_t offset, void *scratch) {
    if (offset >= size)
        return NO_RULE;
    search *s = scratch;
    s->code = code;
    s->size = size;
    jp_budget_begin(&s->budget);
    s->branches.count = s->after_calls.count = 0;

    s->current.offset = offset;
    s->current.jumped_far = false;
    s->current.sp_at_call = (jp_value){.kind = JP_VALUE_UNKNOWN};
    jp_machine_start(&s->current.machine);
    if (follows_call(s, offset) && !resume_after_call(s, &s->current))
        return NO_RULE;
    for (;;) {
        jp_rule rule = follow_path(s);
        path_stack *stack = s->branches.count > 0 ? &s->branches : &s->after_calls;
        if (rule.kind != JP_RULE_NONE || stack->count == 0)
            return rule;
        s->current = stack->paths[--stack->count];
    }
}
