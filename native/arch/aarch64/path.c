/* A path that runs on from a call into the next function is harmless here: it never restores lr. */
#include "arch/path.h"

#include "arch/machine_code.h"

bool jp_path_begin(jp_path *path) {
    path->has_called = jp_code_ends_in_call(path->code + path->offset, path->offset);
    return true;
}

bool jp_path_allows_far_jump(const jp_path *path) {
    return !path->has_called || path->machine.registers[JP_LR].kind == JP_VALUE_LOADED;
}

bool jp_path_allows_call(jp_path *path, const jp_instruction *call) {
    (void)call;
    path->has_called = true;
    return !path->jumped_far;
}

bool jp_path_loop_moves_sp(const jp_path *path, const jp_instruction *branch) {
    bool moves = false;
    jp_instruction in = {.next = branch->target};
    while (jp_decode_at(path->code, branch->next, in.next, &in) && in.flow == JP_FLOW_NEXT)
        moves |= jp_decode_writes(&in, JP_SP);
    return moves && in.next == branch->next;
}

/* The first entry of a PLT leaves two words on the stack for the loader, which removes them. */
jp_rule jp_path_leave(jp_path *path, const jp_instruction *exit) {
    static const uint32_t PUSH_X16_AND_LINK = 0xa9bf7bf0;
    static const jp_instruction POP = {.operation = JP_OP_COPY,
                                       .destination = JP_SP,
                                       .source = JP_SP,
                                       .other = JP_NO_REGISTER,
                                       .number = 16};
    if (exit->flow == JP_FLOW_EXTERNAL &&
        jp_word_before(path->code, exit->next, 5) == PUSH_X16_AND_LINK)
        jp_machine_step(&path->machine, &POP);
    return jp_machine_rule_at_start(&path->machine);
}
