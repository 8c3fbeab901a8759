/* What a runtime reports of the thread that it runs on: its state, and its pushed frames. */
#ifndef JP_SAMPLING_GUEST_H
#define JP_SAMPLING_GUEST_H

#include "sampling/interpreter.h"

/* A number for the calling thread that no other will ever have; 0 when out of memory. Like the
 * next, it is not for handlers. */
JP_EXPORT uint64_t jp_guest_thread_number(void);

/* Sets the state of another thread, unless that has ended or has a state other than `old_state`. */
JP_EXPORT void jp_guest_replace_state(uint64_t thread_number, jitprof_state old_state,
                                      jitprof_state new_state);

/* Private from here on: Python does not see the rest. */

typedef struct jp_guest_thread jp_guest_thread;

/* The calling thread's. Everything below is handler-safe, unless it says otherwise. */
JP_EXPORT const jp_guest_thread *jp_guest_this_thread(void);

/* A thread's pushed frames and state at one moment. */
typedef struct {
    jitprof_private_frame *top; /* or NULL */
    bool has_overflowed;        /* frames above `top` found no room */
    jitprof_state state;
} jp_guest_mark;

/* `thread` may be NULL. */
jp_guest_mark jp_guest_mark_of(const jp_guest_thread *thread);

/* The same for a blocked thread, whose thread-locals lie `shift` bytes from the caller's. The mark
 * points into the copies. Not for handlers. */
jp_guest_mark jp_guest_mark_of_blocked(intptr_t shift, jp_page_copies *copies);

/* The calling thread reports its jumps. `sp` and `address` are where one lands, or may land. */
void jp_guest_note_setjmp(uintptr_t sp, uintptr_t address);
void jp_guest_note_longjmp(uintptr_t sp, uintptr_t address);
void jp_guest_note_unwinding(uintptr_t sp);

/* A native frame that has caught an exception. Its two functions are slow. */
typedef struct {
    uintptr_t sp, address;
    uintptr_t (*end_of_frame)(uintptr_t sp);
    bool (*may_be_in_try)(uintptr_t call);
} jp_catcher;

void jp_guest_note_catch(const jp_catcher *catcher);

/* Adds to `stack` the pushed frames whose native frame is still there. `mark` is the walked
 * thread's. */
void jp_guest_read(const jp_guest_mark *mark, const jp_walk *walk, jp_memory *memory,
                   jp_guest_stack *stack);

/* Redirects the calls of setjmp, longjmp and the C++ unwinder in every library, so that they are
 * reported as above. The second does nothing before the first has been called, and both are cheap
 * if no library has been loaded since. They wait for the loader, so they are for the program's
 * threads, holding no lock of ours. Only Linux does anything. */
void jp_jumps_watch(void);
void jp_jumps_watch_new_libraries(void);

#endif
