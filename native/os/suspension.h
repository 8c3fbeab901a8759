/* Suspending a thread and reading it from another one. Windows and macOS implement this header.
 * Only jp_target_published and jp_local_of are handler-safe. */
#ifndef JP_OS_SUSPENSION_H
#define JP_OS_SUSPENSION_H

#include "arch/registers.h"
#include "base/buffer.h"
#include "os/memory.h"

typedef struct {
    uint32_t id;
    uintptr_t handle; /* keeps the id from being used again */
    uintptr_t block;  /* where the system keeps the thread's own values */
} jp_target;

/* Adds a jp_target for each thread of this process. Close each. Returns 0 or an errno value. */
int jp_targets_list(jp_buffer *targets);
void jp_target_close(const jp_target *target);

/* 0 if, and only if, the thread has ended. */
uint64_t jp_target_cpu_ns(const jp_target *target);

/* The steps in which that clock moves; 0 if it is exact. */
uint64_t jp_targets_cpu_step_ns(void);

enum jp_activity {
    JP_RUNS,
    JP_MAY_WAIT, /* in a system call, and the system does not say more */
    JP_WAITS,
};

typedef struct {
    jp_registers registers;
    jp_stack stack;
    enum jp_activity activity;
} jp_suspended_state;

/* Suspends the thread, calls `read` if its registers can be read, and resumes it in any case. The
 * thread may hold any lock, so `read` must be handler-safe. */
void jp_target_inspect(const jp_target *target, void (*read)(jp_suspended_state *, void *context),
                       void *context);

/* The sampler's thread calls the first and the last once, and the second between rounds. The first
 * raises its priority, or a thread that it has suspended could wait for it. */
void jp_pacer_open(void);
void jp_pacer_sleep(uint64_t ns);
void jp_pacer_close(void);

/* Has jp_target_published give `thread` until just before the caller's thread-locals are freed. */
void jp_target_publish(const void *thread);

/* These two are for a thread that is suspended, or the caller's own. */
const void *jp_target_published(const jp_target *target);
jp_target jp_target_self(void); /* it needs no closing */

/* Where every thread keeps a value of its own: in one of the system's slots, or in the memory that
 * a slot leads to. */
typedef struct {
    uint32_t slot, offset;
    bool is_indirect;
} jp_local;

/* Finds the place where the caller has `value`, among the slots and then among the thread-local
 * variables of the library that holds `address`. Not for handlers. */
JP_EXPORT bool jp_local_find(const void *value, uintptr_t address, jp_local *found);

/* The target's value there, or NULL. */
const void *jp_local_of(const jp_target *target, jp_local local);

#endif
