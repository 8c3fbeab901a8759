/* What a thread shares with the clocks, and the stack on which it takes their signals. A slot is
 * never freed, so any thread may hold one; once its thread has ended it may go to another. */
#ifndef JP_CLOCKS_THREAD_SLOTS_LINUX_H
#define JP_CLOCKS_THREAD_SLOTS_LINUX_H

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The program's handlers with SA_ONSTACK run there too. A thread that has asked for a small stack
 * gets the smaller, since such threads come in thousands. */
enum jp_signal_stack_size { JP_SMALL_SIGNAL_STACK = 64 << 10, JP_LARGE_SIGNAL_STACK = 256 << 10 };

/* None of the atomics orders anything but itself. */
typedef struct {
    enum jp_signal_stack_size stack_size;
    _Atomic uint64_t cpu_at_start, kernel_at_start; /* the thread's times when its clock began */
    _Atomic uint64_t event_period;                  /* of its perf event, in ns */
    _Atomic uint32_t events;                        /* its handler counts them */
    _Atomic bool has_signalled;                     /* its handler sets it */
    _Atomic bool has_room;                          /* for a signal's frame, as far as is known */
    _Atomic uint32_t call_guard;                    /* see guarded_calls_linux.c */
    _Atomic uint32_t polled_id;   /* the thread's id while the sampler thread signals it */
    _Atomic bool is_newly_polled; /* `polling` is to start afresh */
    _Atomic bool waits_unguarded; /* it has been seen waiting outside the guarded calls */
    struct jp_poll_state {        /* the sampler thread's own */
        uint64_t cpu, cpu_at_unbiased_poll, cpu_at_sample;
        uint64_t polled_at, active_from, active_until; /* monotonic ns */
        uint64_t user_at_deferral;
        int64_t owed; /* its CPU time less that of its samples */
        bool has_missed_poll;
    } polling;
} jp_thread_slot;

/* The thread's slot, which is made if need be; NULL for want of memory. Not for handlers. */
jp_thread_slot *jp_thread_slot_for(uint32_t thread, enum jp_signal_stack_size size);

/* The calling thread's, or NULL if it has none. Handler-safe. */
jp_thread_slot *jp_thread_slot_current(void);

/* Each slot in turn, and then NULL. Handler-safe. */
jp_thread_slot *jp_thread_slot_at(size_t index);

static inline stack_t jp_thread_slot_stack(jp_thread_slot *slot) {
    return (stack_t){.ss_sp = (char *)slot - slot->stack_size, .ss_size = slot->stack_size};
}

#endif
