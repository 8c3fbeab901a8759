/* A depth-first search for a return. Any path will do, since all must leave the stack alike. */
#include <string.h>

#include "arch/machine_code.h"
#include "arch/path.h"

enum {
    MOST_INSTRUCTIONS = 8192, /* enough for OpenBLAS's longest unrolled loops */
    MOST_JUMPS = 512,
    MOST_PATHS = JP_HAS_LINK_REGISTER ? 72 : 96, /* arm64's are larger */
    LONGEST_PUSH_LOOP = 32,                      /* bytes */
    LONGEST_NEAR_JUMP = 4096,
};

typedef struct {
    size_t count;
    jp_path paths[MOST_PATHS];
} path_stack;

typedef struct {
    unsigned instruction_count, jump_count;
    uint32_t jumps[2 * MOST_JUMPS]; /* a hash set of the offsets that follow them */
    jp_path current;
    path_stack branches;    /* the ways not taken */
    path_stack after_calls; /* tried last, because a call may never return */
} search;

_Static_assert(sizeof(search) <= JP_LOOK_AHEAD_SCRATCH_BYTES, "the scratch memory is too small");

/* Each jump is followed once. */
static bool is_new_jump(search *s, const jp_instruction *jump) {
    uint32_t key = (uint32_t)jump->next, i = (key * 0x9e3779b1u >> 16) % JP_COUNT(s->jumps);
    for (; s->jumps[i] != 0; i = (i + 1) % JP_COUNT(s->jumps))
        if (s->jumps[i] == key)
            return false;
    if (s->jump_count == MOST_JUMPS)
        return false;
    s->jump_count++;
    s->jumps[i] = key;
    return true;
}

/* Returns the copy, or NULL if there is no room for it. */
static jp_path *postpone(path_stack *stack, const jp_path *path) {
    if (stack->count == MOST_PATHS)
        return NULL;
    stack->paths[stack->count] = *path;
    return &stack->paths[stack->count++];
}

static bool go_to_target(jp_path *path, const jp_instruction *jump) {
    path->offset = jump->target;
    if (jump->target - jump->next + LONGEST_NEAR_JUMP <= 2 * LONGEST_NEAR_JUMP)
        return true;
    path->jumped_far = true;
    return jp_path_allows_far_jump(path);
}

static bool take_edge(jp_path *path, const jp_instruction *branch, bool taken) {
    jp_machine_branch(&path->machine, branch, taken);
    return !taken || go_to_target(path, branch);
}

/* Goes the way that leads further on, which skips loops' bodies, and leaves the other for later. */
static bool take_branch(search *s, const jp_instruction *branch) {
    jp_path *path = &s->current;
    bool taken = branch->target >= branch->next;
    /* A loop's count is unknown, and so is the stack pointer after one that moves it. */
    if (!taken && branch->next - branch->target <= LONGEST_PUSH_LOOP &&
        jp_path_loop_moves_sp(path, branch))
        path->machine.registers[JP_SP] = JP_NO_VALUE;
    jp_path *other = postpone(&s->branches, path);
    if (other && !take_edge(other, branch, !taken))
        s->branches.count--;
    return take_edge(path, branch, taken);
}

static jp_rule follow_path(search *s) {
    jp_path *path = &s->current;
    jp_instruction in;
    while (s->instruction_count < MOST_INSTRUCTIONS &&
           jp_decode_at(path->code, path->size, path->offset, &in)) {
        s->instruction_count++;
        jp_machine_step(&path->machine, &in);
        path->offset = in.next;
        switch (in.flow) {
        case JP_FLOW_NEXT:
        case JP_FLOW_UNRELOCATED: /* a library has been relocated */
            break;
        case JP_FLOW_BRANCH:
            if (!is_new_jump(s, &in) || !take_branch(s, &in))
                return JP_NO_RULE;
            break;
        case JP_FLOW_JUMP:
            if (!is_new_jump(s, &in) || !go_to_target(path, &in))
                return JP_NO_RULE;
            break;
        case JP_FLOW_CALL:
            if (jp_path_allows_call(path, &in))
                postpone(&s->after_calls, path);
            return JP_NO_RULE;
        case JP_FLOW_RETURN:
        case JP_FLOW_EXTERNAL:
            return jp_path_leave(path, &in);
        default:
            return JP_NO_RULE;
        }
    }
    return JP_NO_RULE;
}

jp_rule jp_code_look_ahead(const uint8_t *code, size_t size, size_t offset, void *scratch) {
    search *s = scratch;
    memset(s, 0, offsetof(search, current));
    s->branches.count = s->after_calls.count = 0;
    s->current = (jp_path){.code = code, .size = size, .offset = offset};
    jp_machine_start(&s->current.machine);
    if (offset >= size || !jp_path_begin(&s->current))
        return JP_NO_RULE;
    for (;;) {
        jp_rule rule = follow_path(s);
        path_stack *stack = s->branches.count > 0 ? &s->branches : &s->after_calls;
        if (rule.kind != JP_RULE_NONE || stack->count == 0)
            return rule;
        s->current = stack->paths[--stack->count];
    }
}
