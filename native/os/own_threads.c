#include "os/own_threads.h"

#include <stdatomic.h>

#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads_system.h"

typedef struct {
    _Atomic uint32_t id;
    void (*run)(void);
    /* Raising one of these publishes what came before. */
    _Atomic uint32_t may_run, answered, woken;
} own_thread;

static own_thread threads[JP_OWN_THREAD_COUNT];
JP_ZERO_ON_FORK(threads);

static void raise_flag(_Atomic uint32_t *flag) {
    if (!atomic_exchange(flag, 1))
        jp_os_wake_waiters(flag);
}

static bool await_flag(_Atomic uint32_t *flag, uint64_t ns) {
    jp_os_await_change(flag, 0, ns);
    return atomic_exchange(flag, 0);
}

const char *jp_own_name(enum jp_own_thread which) {
    static const char *const NAMES[] = {"jitprof", "jitprof control", "jitprof sampler",
                                        "jitprof jitdump"};
    return NAMES[which];
}

void jp_own_run(enum jp_own_thread which) {
    own_thread *self = &threads[which];
    atomic_store(&self->id, jp_os_thread_id());
    while (!await_flag(&self->may_run, 0)) /* until then its creator has all signals blocked, and
                                              would be taken for a thread that blocks them */
        continue;
    self->run();
}

int jp_own_start(enum jp_own_thread which, void (*prepare)(void), void (*run)(void)) {
    own_thread *thread = &threads[which];
    thread->run = run;
    atomic_store(&thread->may_run, 0);
    atomic_store(&thread->answered, 0);
    int error = jp_own_spawn(which);
    if (!error && prepare)
        prepare();
    raise_flag(&thread->may_run);
    if (!error)
        jp_own_await_answer(which);
    return error;
}

void jp_own_join(enum jp_own_thread which) {
    jp_own_await_end(which);
    atomic_store(&threads[which].id, 0);
}

void jp_own_answer(enum jp_own_thread which) {
    raise_flag(&threads[which].answered);
}

void jp_own_await_answer(enum jp_own_thread which) {
    while (!await_flag(&threads[which].answered, 0))
        continue;
}

void jp_own_sleep(enum jp_own_thread which, uint64_t ns) {
    await_flag(&threads[which].woken, ns);
}

void jp_own_wake(enum jp_own_thread which) {
    raise_flag(&threads[which].woken);
}

uint32_t jp_own_id(enum jp_own_thread which) {
    return atomic_load(&threads[which].id);
}

bool jp_own_includes(uint32_t thread) {
    for (int which = 0; which < JP_OWN_THREAD_COUNT; which++)
        if (thread == jp_own_id(which))
            return true;
    return false;
}
