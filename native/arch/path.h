/* What the search in look_ahead.c asks of each architecture about one path. Handler-safe. */
#ifndef JP_ARCH_PATH_H
#define JP_ARCH_PATH_H

#include "arch/machine.h"

typedef struct {
    const uint8_t *code;
    size_t size, offset;
    /* Compilers pack the cold parts of many functions together, far from the rest, and most end in
     * calls that never return. So no path has both a call and a far jump, tail calls aside. */
    bool jumped_far;
    bool has_called;     /* for arm64 */
    jp_value sp_at_call; /* for x86-64: at the latest call, if there was one */
    jp_machine machine;
} jp_path;

/* These three return false if no run of the code can take the path. It has just begun, made a far
 * jump, or stepped over `call`. */
bool jp_path_begin(jp_path *path);
bool jp_path_allows_far_jump(const jp_path *path);
bool jp_path_allows_call(jp_path *path, const jp_instruction *call);

/* Whether the loop that ends in `branch` is straight code that moves the stack pointer. */
bool jp_path_loop_moves_sp(const jp_path *path, const jp_instruction *branch);

/* The rule where the path began, now that it has stepped over a return or a JP_FLOW_EXTERNAL. */
jp_rule jp_path_leave(jp_path *path, const jp_instruction *exit);

#endif
