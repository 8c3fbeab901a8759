#include "os/os_posix.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/fork.h"
#include "os/time_posix.h"

uint64_t jp_os_wall_ns(void) {
    return jp_time_read(CLOCK_REALTIME);
}

uint64_t jp_os_process_cpu_ns(void) {
    return jp_time_read(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t jp_os_thread_cpu_ns(void) {
    return jp_time_read(CLOCK_THREAD_CPUTIME_ID);
}

uint32_t jp_os_process_id(void) {
    return (uint32_t)getpid();
}

char *jp_os_working_directory(void) {
    enum { CAPACITY = 1 << 16 };
    char *path = malloc(CAPACITY);
    if (path && getcwd(path, CAPACITY))
        return path;
    free(path);
    return NULL;
}

char *jp_os_absolute_path(const char *path) {
    char *directory = path[0] == '/' ? NULL : jp_os_working_directory();
    char *joined = directory ? jp_text_new("%s/%s", directory, path) : strdup(path);
    free(directory);
    return joined;
}

static void (*end_at_exit)(void);

void jp_os_at_exit(void (*end)(void)) {
    end_at_exit = end;
}

/* Later than any of the program's own exit handlers, which may still be worth sampling. */
__attribute__((destructor)) static void run_at_exit(void) {
    if (end_at_exit)
        end_at_exit();
}

static pthread_key_t exit_key;
static void (*_Atomic release_at_exit)(void *);

static void release_value(void *value) {
    atomic_load (&release_at_exit)(value); /* GCC makes a plain load for a call through it */
}

static void make_exit_key(void) {
    pthread_key_create(&exit_key, release_value);
}

void jp_os_at_thread_exit(void (*release)(void *), void *value) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    release_at_exit = release;
    pthread_once(&once, make_exit_key);
    pthread_setspecific(exit_key, value);
}

void jp_os_yield(void) {
    /* sched_yield would not let a thread of lower priority run. */
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}

/* Locks */

static pthread_mutex_t locks[] = {[0 ... JP_LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};

void jp_os_lock(enum jp_lock lock) {
    pthread_mutex_lock(&locks[lock]);
}

void jp_os_unlock(enum jp_lock lock) {
    pthread_mutex_unlock(&locks[lock]);
}

static bool fork_has_libraries;

/* The holder of JP_LOCK_LIBRARIES may be waiting for the loader, whose lock a thread of the program
 * holds while it waits for the forking one. It has changed nothing yet, so the fork can go on. */
static void lock_all(void) {
    enum { TIMEOUT_NS = 300000000 };
    for (int lock = 0; lock < JP_LOCK_COUNT; lock++) {
        if (lock == JP_LOCK_LIBRARIES)
            fork_has_libraries = jp_os_lock_within(&locks[lock], TIMEOUT_NS);
        else
            jp_os_lock(lock);
    }
}

static void unlock_all(void) {
    for (int lock = JP_LOCK_COUNT - 1; lock >= 0; lock--)
        if (lock != JP_LOCK_LIBRARIES || fork_has_libraries)
            jp_os_unlock(lock);
}

static jp_fork_reset *fork_resets; /* complete once the library has loaded */

void jp_fork_add(jp_fork_reset *reset) {
    reset->next = fork_resets;
    fork_resets = reset;
}

static void reset_child(void) {
    for (int lock = 0; lock < JP_LOCK_COUNT; lock++)
        pthread_mutex_init(&locks[lock], NULL);
    for (const jp_fork_reset *reset = fork_resets; reset; reset = reset->next)
        if (reset->function)
            reset->function();
    for (const jp_fork_reset *reset = fork_resets; reset; reset = reset->next)
        if (reset->state)
            memset(reset->state, 0, reset->size);
}

JP_AT_LOAD(prepare_for_forks) {
    pthread_atfork(lock_all, unlock_all, reset_child);
}
