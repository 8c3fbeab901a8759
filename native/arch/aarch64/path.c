/* A depth-first search for a return. Any path will do, since all must leave the stack alike. One
 * that runs on from a call into the next function is harmless: it never gets the link back. */
#include "arch/path.h"
#include "arch/aarch64/machine.h"
#include "arch/machine_code.h"

enum { MOST_PATHS = 72 };

typedef struct {
    size_t offset;
    bool has_called, jumped_far;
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

/* Nobody knows how often a loop runs, so one that moves sp leaves it unknown. */
static bool loop_moves_sp(const search *s, const jp_instruction *branch) {
    if (branch->next - branch->target > JP_LONGEST_PUSH_LOOP)
        return false;
    bool moves = false;
    jp_instruction in = {.next = branch->target};
    while (jp_decode_at(s->code, branch->next, in.next, &in) && in.flow == JP_FLOW_NEXT)
        moves |= jp_decode_writes(&in, JP_SP);
    return moves && in.next == branch->next;
}

static bool go_to_target(path *p, const jp_instruction *jump) {
    p->offset = jump->target;
    if (!jp_jump_is_far(jump->next, jump->target))
        return true;
    p->jumped_far = true;
    return !p->has_called || p->machine.registers[JP_LR].kind == JP_VALUE_LOADED;
}

static bool go_one_way(path *p, const jp_instruction *branch, bool taken) {
    if (!taken)
        jp_machine_fall_through(&p->machine, branch);
    return !taken || go_to_target(p, branch);
}

/* Goes the way that leads further on, which skips loops' bodies, and leaves the other for later. */
static bool take_branch(search *s, const jp_instruction *branch) {
    path *p = &s->current;
    bool taken = branch->target >= branch->next;
    if (!taken && loop_moves_sp(s, branch))
        p->machine.registers[JP_SP] = (jp_value){.kind = JP_VALUE_UNKNOWN};
    path *other = postpone(&s->branches, p);
    if (other && !go_one_way(other, branch, !taken))
        s->branches.count--;
    return go_one_way(p, branch, taken);
}

/* The first entry of a PLT leaves two words on the stack for the loader, which removes them. */
static jp_rule leave_by_stub(search *s, const jp_instruction *jump) {
    static const uint32_t PUSH_X16_AND_LINK = 0xa9bf7bf0;
    static const jp_instruction POP = {.operation = JP_OP_COPY,
                                       .destination = JP_SP,
                                       .source = JP_SP,
                                       .other = JP_NO_REGISTER,
                                       .number = 16};
    if (jp_word_before(s->code, jump->next, 5) == PUSH_X16_AND_LINK)
        jp_machine_step(&s->current.machine, &POP);
    return jp_machine_rule_at_start(&s->current.machine);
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
            p->has_called = true;
            if (!p->jumped_far)
                postpone(&s->after_calls, p);
            return NO_RULE;
        case JP_FLOW_RETURN:
            return jp_machine_rule_at_start(&p->machine);
        case JP_FLOW_LINKED:
            return leave_by_stub(s, &in);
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
    s->current.has_called = jp_code_ends_in_call(code + offset, offset);
    jp_machine_start(&s->current.machine);
    for (;;) {
        jp_rule rule = follow_path(s);
        path_stack *stack = s->branches.count > 0 ? &s->branches : &s->after_calls;
        if (rule.kind != JP_RULE_NONE || stack->count == 0)
            return rule;
        s->current = stack->paths[--stack->count];
    }
}
