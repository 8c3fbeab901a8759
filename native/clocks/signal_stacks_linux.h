/* The kernel puts a signal's frame, 3 KB or more, on the thread's stack, and kills the process if
 * it does not fit. So each thread gets an alternate stack of ours, unless the program has given it
 * one that is large enough. The C library's sigaltstack still reports what the program has set. */
#ifndef JP_CLOCKS_SIGNAL_STACKS_LINUX_H
#define JP_CLOCKS_SIGNAL_STACKS_LINUX_H

#include <ucontext.h>

#include "base/buffer.h"
#include "clocks/thread_slots_linux.h"

/* Gives such a stack to the calling thread, and to each thread that starts until the close. Not for
 * handlers. */
void jp_signal_stacks_open(void);
void jp_signal_stacks_close(void);

/* Whether threads from `pthread_create` are counted as they start, and how many have been. Each
 * also interrupts a long sleep of the worker's. */
bool jp_signal_stacks_see_starts(void);
uint32_t jp_signal_stacks_start_count(void);

/* Gives one to any other thread, from its first signal on. For that signal's handler. */
void jp_signal_stacks_adopt(ucontext_t *context, jp_thread_slot *slot);

enum jp_stack_room {
    JP_HAS_ROOM,
    JP_HAS_ROOM_SO_FAR, /* the stack is small, and the thread may fill it as soon as it runs */
    JP_LACKS_ROOM,      /* the thread has come near the end of its stack */
};

/* Whether that first signal is safe. `stacks` starts zeroed, saves work from one call to the next,
 * and is the caller's to free. */
enum jp_stack_room jp_signal_stacks_room(uint32_t thread, jp_thread_slot *slot, jp_buffer *stacks);

#endif
