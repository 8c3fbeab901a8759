/* What the core needs from the operating system, apart from clocks and libraries. */
#ifndef JP_OS_OS_H
#define JP_OS_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/pages.h"

/* Whether the page that holds this address is readable now. Handler-safe; it may change errno. */
JP_EXPORT bool jp_os_is_readable(uintptr_t address);

/* The checked read: false, and no fault, unless all of the memory stays readable while it is
 * copied. On Linux it needs two free descriptors. Not for handlers. */
JP_EXPORT bool jp_os_copy(uintptr_t address, size_t size, void *copy);

/* Writes the start addresses of the first `capacity` executable mappings, in rising order, and
 * returns how many there are in all. Only Linux lists any. Not for handlers. */
JP_EXPORT size_t jp_os_list_code(uintptr_t *starts, size_t capacity);

/* Private from here on: Python does not see the rest. */

enum { JP_NS_PER_SECOND = 1000000000 };

/* Handler-safe. These may change errno, which the handler restores. */
uint64_t jp_os_monotonic_ns(void);
uint64_t jp_os_wall_ns(void);
uint32_t jp_os_thread_id(void);

/* Whether every page of a range is readable now. It is for handlers, and for checking the address
 * of memory that cannot be unmapped meanwhile. Read any other with jp_os_copy. */
bool jp_os_is_range_readable(uintptr_t address, size_t size);

/* Nothing below may be called from a handler. */

/* Every lock in the core, in the order in which they nest. A fork waits for all of them. */
enum jp_lock {
    JP_LOCK_SERVER,
    JP_LOCK_CONTROL,
    JP_LOCK_SNAPSHOT,
    JP_LOCK_TRAMPOLINES,
    JP_LOCK_JIT_LISTS,
    JP_LOCK_ANNOUNCED,
    JP_LOCK_ADAPTER, /* a runtime's own list of its regions */
    JP_LOCK_CODE,
    JP_LOCK_LIBRARIES,
    JP_LOCK_REGISTRY,
    JP_LOCK_POLLING,
    JP_LOCK_FUNCTIONS,
    JP_LOCK_SECTIONS,
    JP_LOCK_RECORDS,
    JP_LOCK_HEAP,
    JP_LOCK_WATCHES,
    JP_LOCK_COUNT,
};

/* The locks are not recursive. */
void jp_os_lock(enum jp_lock lock);
void jp_os_unlock(enum jp_lock lock);

/* The first sleeps while the word holds `value`, for `ns` at most unless that is 0. It may return
 * early. The second wakes all who do. */
void jp_os_await_change(_Atomic uint32_t *word, uint32_t value, uint64_t ns);
void jp_os_wake_waiters(_Atomic uint32_t *word);

/* Calls `end` as the process exits, while other threads still run. There is one `end`. */
void jp_os_at_exit(void (*end)(void));

/* Calls `release(value)` when this thread ends. There is one `release` for the whole process. */
void jp_os_at_thread_exit(void (*release)(void *), void *value);

/* The caller frees these. NULL on failure. */
char *jp_os_working_directory(void);
char *jp_os_absolute_path(const char *path);

/* Slow. Where the system will not say, readable is taken for executable. */
bool jp_os_is_executable(uintptr_t address);

/* The calling thread's stack, or everything if the system will not say. */
void jp_os_stack_bounds(uintptr_t *low, uintptr_t *high);

const char *jp_os_program_name(void); /* never freed */
void jp_os_yield(void);               /* lets any other thread run, for a short wait */
uint32_t jp_os_process_id(void);
uint64_t jp_os_process_cpu_ns(void);
uint64_t jp_os_thread_cpu_ns(void);
uint64_t jp_os_resident_bytes(void); /* 0 if that is not known */

/* How long a task must rest to take only 1/`share` of the time, if it began when this thread's CPU
 * clock read `began` and has just ended. */
static inline uint64_t jp_os_backoff_ns(uint64_t began, uint64_t share, uint64_t longest) {
    uint64_t backoff = (jp_os_thread_cpu_ns() - began) * share;
    return backoff < longest ? backoff : longest;
}

/* Writes a terminated name, which is empty if the thread has ended. */
void jp_os_thread_name(uint32_t thread, char *name, size_t capacity);

#endif
