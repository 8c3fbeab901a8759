#include "arch/path.h"

#include "arch/machine_code.h"

/* A function keeps rsp aligned at its calls, as its caller did. Code entered by running on from a
 * call that never returns lacks a return address, so it comes out a word off. */
static bool is_aligned(const jp_path *path, uint16_t base, int32_t offset) {
    return path->sp_at_call.kind != JP_VALUE_RELATIVE || path->sp_at_call.base != base ||
           (offset - path->sp_at_call.offset) % JP_STACK_ALIGNMENT == 0;
}

/* Notes that a call has just returned to the path's offset. Fails if that cannot have happened. */
static bool resume_after_call(jp_path *path) {
    jp_value sp = path->machine.registers[JP_RSP];
    if (path->jumped_far)
        return false;
    if (sp.kind == JP_VALUE_RELATIVE) {
        if (!is_aligned(path, sp.base, sp.offset))
            return false;
        path->sp_at_call = sp;
    }
    /* Unoptimised code has one-byte nops of its own. */
    jp_instruction next;
    return jp_decode_at(path->code, path->size, path->offset, &next) &&
           (next.operation != JP_OP_PADDING || next.next == path->offset + 1);
}

/* Stricter than jp_code_ends_in_call, since a direct call's target can be checked here. */
static bool follows_call(const jp_path *path) {
    for (size_t length = 2, end = path->offset; length < JP_LONGEST_CALL && length <= end;
         length++) {
        uint8_t opcode = path->code[end - length];
        jp_instruction call;
        if ((opcode == 0xe8 || opcode == 0xff) &&
            jp_decode_at(path->code, path->size, end - length, &call) && call.next == end &&
            call.flow == JP_FLOW_CALL && (opcode == 0xff || call.target < path->size))
            return true;
    }
    return false;
}

bool jp_path_begin(jp_path *path) {
    return !follows_call(path) || resume_after_call(path);
}

bool jp_path_allows_far_jump(const jp_path *path) {
    jp_value sp = path->machine.registers[JP_RSP];
    return is_aligned(path, sp.base, sp.offset + JP_RETURN_ADDRESS_DEPTH);
}

bool jp_path_allows_call(jp_path *path, const jp_instruction *call) {
    return call->operation == JP_OP_PROBE || resume_after_call(path);
}

bool jp_path_loop_moves_sp(const jp_path *path, const jp_instruction *branch) {
    jp_machine loop;
    jp_machine_start(&loop);
    jp_instruction in = {.next = branch->target};
    while (jp_decode_at(path->code, branch->next, in.next, &in) && in.flow == JP_FLOW_NEXT)
        jp_machine_step(&loop, &in);
    int32_t growth;
    return in.next == branch->next && (!jp_machine_growth(&loop, &growth) || growth != 0);
}

jp_rule jp_path_leave(jp_path *path, const jp_instruction *exit) {
    jp_rule rule = jp_machine_rule_at_start(&path->machine, exit);
    return is_aligned(path, rule.base, rule.stack_offset) ? rule : JP_NO_RULE;
}
