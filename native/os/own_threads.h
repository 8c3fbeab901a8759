/* jitprof's background threads. They take no signal and, where the system allows, have descriptors
 * of their own, so the program can neither see, close nor inherit what they open. None of this is
 * for handlers, but for jp_own_wake on Linux. */
#ifndef JP_OS_OWN_THREADS_H
#define JP_OS_OWN_THREADS_H

#include <stdbool.h>
#include <stdint.h>

enum jp_own_thread { JP_WORKER, JP_SERVER, JP_SAMPLER, JP_JITDUMP_READER, JP_OWN_THREAD_COUNT };

/* The first returns an errno value, or 0 once `run` has answered. Once the thread exists, and
 * before it calls `run`, the caller calls `prepare` unless that is NULL. The second waits for its
 * end. */
int jp_own_start(enum jp_own_thread which, void (*prepare)(void), void (*run)(void));
void jp_own_join(enum jp_own_thread which);

/* The thread calls the first, and whoever asked it for something waits in the second. */
void jp_own_answer(enum jp_own_thread which);
void jp_own_await_answer(enum jp_own_thread which);

/* The thread sleeps until it is woken, or for `ns` at most unless that is 0. */
void jp_own_sleep(enum jp_own_thread which, uint64_t ns);
void jp_own_wake(enum jp_own_thread which);

/* 0 while it does not run. */
uint32_t jp_own_id(enum jp_own_thread which);
bool jp_own_includes(uint32_t thread);
/* Whether the thread has a descriptor table of its own. */
bool jp_own_has_descriptors(enum jp_own_thread which);

/* Identifies the file that is the caller's standard error; 0 if it has none. */
uint64_t jp_own_stderr_identity(void);

/* The worker writes to the program's standard error, if that is the same file and has room. */
bool jp_own_write_stderr(uint64_t stderr_identity, const char *line);

#endif
