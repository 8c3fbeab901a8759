/* A signal that reaches a thread inside a system call can end it early, with EINTR or a short
 * count. Hooks on the C library's interruptible calls therefore hold the sampler thread's signals
 * back. */
#ifndef JP_CLOCKS_GUARDED_CALLS_LINUX_H
#define JP_CLOCKS_GUARDED_CALLS_LINUX_H

#include "clocks/thread_slots_linux.h"
#include "patch/interpose_linux.h"

/* Installs the hooks, which act until jp_guard_stop. Not for handlers. */
enum jp_interposed jp_guard_start(void);
void jp_guard_stop(void);

/* The rest is for the sampler thread. */

/* Whether the slot's thread is inside a guarded call. */
bool jp_guard_is_in_call(const jp_thread_slot *slot);

/* If the first returns true, the thread is outside the guarded
 * calls and starts none until the second, which must follow at once. */
bool jp_guard_hold(jp_thread_slot *slot);
void jp_guard_release(jp_thread_slot *slot, bool has_signalled);

/* Has a thread that is inside a call take a sample as that returns. False if it has returned. */
bool jp_guard_defer(jp_thread_slot *slot, uint32_t periods);

/* The periods deferred in the present call. */
uint32_t jp_guard_deferred(const jp_thread_slot *slot);

/* Ends the guard of a call that will never return, unless its deferred periods have changed. */
bool jp_guard_abandon(jp_thread_slot *slot, uint32_t deferred);

#endif
