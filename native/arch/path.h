/* What bounds a search through the paths of machine code, on any machine. Handler-safe. */
#ifndef JP_ARCH_PATH_H
#define JP_ARCH_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    JP_MOST_SEARCHED_INSTRUCTIONS = 8192, /* enough for OpenBLAS's longest unrolled loops */
    JP_MOST_SEARCHED_JUMPS = 512,
    JP_JUMP_SET_SIZE = 2 * JP_MOST_SEARCHED_JUMPS,
    JP_LONGEST_PUSH_LOOP = 32, /* bytes */
    JP_LONGEST_NEAR_JUMP = 4096,
};

typedef struct {
    unsigned instructions_left;
    unsigned jumps_left;
    uint32_t jumps_seen[JP_JUMP_SET_SIZE]; /* a hash set of the offsets where jumps end */
} jp_search_budget;

static inline void jp_budget_begin(jp_search_budget *budget) {
    budget->instructions_left = JP_MOST_SEARCHED_INSTRUCTIONS;
    budget->jumps_left = JP_MOST_SEARCHED_JUMPS;
    memset(budget->jumps_seen, 0, sizeof budget->jumps_seen);
}

static inline bool jp_budget_take_instruction(jp_search_budget *budget) {
    if (budget->instructions_left == 0)
        return false;
    budget->instructions_left--;
    return true;
}

/* Each jump is followed once. */
static inline bool jp_budget_take_jump(jp_search_budget *budget, size_t end) {
    uint32_t key = (uint32_t)end;
    uint32_t i = (key * 0x9e3779b1u >> 16) % JP_JUMP_SET_SIZE;
    for (; budget->jumps_seen[i] != 0; i = (i + 1) % JP_JUMP_SET_SIZE)
        if (budget->jumps_seen[i] == key)
            return false;
    if (budget->jumps_left == 0)
        return false;
    budget->jumps_left--;
    budget->jumps_seen[i] = key;
    return true;
}

/* Compilers pack the cold parts of many functions together, far from the rest, and most end in
 * calls that never return. So no path has both a call and a far jump, tail calls aside. */
static inline bool jp_jump_is_far(size_t end, size_t target) {
    return target - end + JP_LONGEST_NEAR_JUMP > 2 * JP_LONGEST_NEAR_JUMP;
}

#endif
