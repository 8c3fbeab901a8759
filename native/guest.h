/* What a runtime says of the thread that it runs on: its state, and the frames that it has pushed.
 */
#ifndef JP_GUEST_H
#define JP_GUEST_H

#include "interpreter.h"

typedef struct jp_guest_thread jp_guest_thread;

/* The calling thread's. All of this is handler-safe. */
JP_EXPORT const jp_guest_thread *jp_guest_this_thread(void);

jitprof_state jp_guest_state(const jp_guest_thread *thread);

/* The pushed frames whose native frame is still there. `thread` is the one that was walked. */
void jp_guest_read(const jp_guest_thread *thread, const jp_walk *walk, jp_memory *memory,
                   jp_guest_stack *stack);

#endif
