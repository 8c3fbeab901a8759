#include "sampling/interpreter.h"

static const jp_interpreter *_Atomic current; /* storing it publishes what its operations read */

const jp_region jp_resume_gaps[JP_GAP_NATIVE_FRAMES + 1] = {{0}};

void jp_interpreter_set(const jp_interpreter *interpreter) {
    current = interpreter;
}

const jp_interpreter *jp_interpreter_get(void) {
    return current;
}

/* A copy of the interpreter's code has the unwind rules of its original, and shows as that. */
static bool move_to_original(const jp_interpreter *interpreter, jp_memory *memory, jp_walk *walk) {
    uintptr_t address = walk->stop.address;
    uintptr_t original =
        walk->end == JP_GAP_UNKNOWN_CODE ? interpreter->original_of(address, memory) : 0;
    if (!original || original == address)
        return false;
    walk->stop.address = original;
    return true;
}

static bool move_to_resume_point(const jp_interpreter *interpreter, jp_resume_cursor *cursor,
                                 jp_memory *memory, jp_walk *walk) {
    jp_resume_point found;
    if (!interpreter->find_resume_point(cursor, walk, memory, &found))
        return false;
    walk->steps[walk->count++] =
        found.code ? (jp_step){found.code->start, walk->stop.sp, found.code}
                   : (jp_step){walk->stop.address, walk->stop.sp, &jp_resume_gaps[walk->end]};
    walk->stop = found.at;
    return true;
}

void jp_resume_walk(jp_unwinder *unwinder, const jp_interpreter_position *position,
                    jp_memory *memory, jp_walk *walk) {
    const jp_interpreter *interpreter = current;
    if (!interpreter || walk->end == JP_GAP_NONE)
        return;
    jp_resume_cursor cursor = {.position = position,
                               .leaf_address =
                                   walk->count ? walk->steps->address : walk->stop.address};
    while (walk->end != JP_GAP_NONE && walk->count + 1 < walk->capacity &&
           (move_to_original(interpreter, memory, walk) ||
            move_to_resume_point(interpreter, &cursor, memory, walk)))
        jp_unwind_further(unwinder, memory, walk);
}
