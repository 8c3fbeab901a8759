/* What the Python package calls in the extension module itself. None of it is for handlers. */
#ifndef JP_CPYTHON_MODULE_H
#define JP_CPYTHON_MODULE_H

#include <stdbool.h>
#include <stdint.h>

/* Puts Python's frames into every later recording. */
void jp_cpython_install(void);

/* The id that recordings give the library or program that holds the interpreter. */
uint64_t jp_cpython_library_id(void);

/* Suspends jitprof's threads if they would make CPython warn of the coming fork. */
void jp_cpython_before_fork(void);

/* For a parent's fork hook. Calls a Python function, which the caller keeps alive, once CPython has
 * counted the threads for that warning. */
void jp_cpython_call_after_fork(uintptr_t function);

/* profiling/exits.py has the contracts of these three. Each address is a Python object's. `set` is
 * always the same one, or 0 to stop. */
void jp_exits_watch(uintptr_t os_exit, uintptr_t os_execv, uintptr_t os_execve, uintptr_t before,
                    bool waits_for_threads);
void jp_exits_unwatch(void);
void jp_kills_watch(uintptr_t os_kill, uintptr_t terminate_process, uintptr_t set);

/* Each of these four may be called twice over. The third takes NumPy's `_ARRAY_API`, and returns
 * false if that is not as expected. */
void jp_allocators_hook(void);
void jp_allocators_unhook(void);
bool jp_numpy_hook(uintptr_t api_capsule);
void jp_numpy_unhook(void);

/* Puts a virtual function under the Python frame with this frame object, which the caller keeps
 * alive until it leaves the zone. NULL when out of memory. */
typedef struct jp_zone jp_zone;
jp_zone *jp_zone_enter(uintptr_t frame_object, uint64_t function_id);
void jp_zone_leave(jp_zone *zone);

#endif
