#include "clocks/guarded_calls_linux.h"

#include <errno.h>

#include "clocks/signal_linux.h"
#include "os/fork.h"
#include "os/os.h"

/* With aliases, and the forms that _FORTIFY_SOURCE calls. A call that SA_RESTART resumes unnoticed,
 * such as a wait for a lock, needs no guard. The resolver's are here since it waits in a poll of
 * its own. */
/* clang-format off */
#define GUARDED_CALLS(X) \
    X(read) X(__read) X(__read_chk) X(readv) X(pread) X(pread64) X(__pread_chk) X(__pread64_chk) \
    X(preadv) X(preadv64) X(preadv2) X(preadv64v2) X(write) X(__write) X(writev) X(pwrite) \
    X(pwrite64) X(pwritev) X(pwritev64) X(pwritev2) X(pwritev64v2) X(getrandom) X(ioctl) \
    X(sendfile) X(sendfile64) X(splice) X(tee) X(vmsplice) X(copy_file_range) X(fallocate) \
    X(fallocate64) X(posix_fallocate) X(posix_fallocate64) X(send) X(sendto) X(sendmsg) \
    X(sendmmsg) X(recv) X(__recv_chk) X(recvfrom) X(__recvfrom_chk) X(recvmsg) X(recvmmsg) \
    X(msgrcv) X(msgsnd) X(syscall) X(execve) X(execv) X(execvp) X(execvpe) X(fexecve) \
    X(accept) X(accept4) X(connect) X(tcdrain) X(aio_suspend) X(aio_suspend64) X(poll) X(__poll) \
    X(__poll_chk) X(ppoll) X(__ppoll_chk) X(select) X(pselect) X(epoll_wait) X(epoll_pwait) \
    X(epoll_pwait2) X(nanosleep) X(clock_nanosleep) X(usleep) X(sleep) X(thrd_sleep) X(pause) \
    X(sigsuspend) X(sigtimedwait) X(sigwaitinfo) X(sigwait) X(sem_timedwait) X(sem_clockwait) \
    X(semop) X(semtimedop) X(getaddrinfo) X(getnameinfo) X(gethostbyname) \
    X(gethostbyname_r) X(gethostbyaddr) X(gethostbyaddr_r)
/* clang-format on */

/* The word `call_guard`. Above these bits it counts the periods of a deferred sample. */
enum { IN_CALL = 1, HELD = 2, SIGNALLED = 4, ONE_PERIOD = 8, MOST_PERIODS = 1 << 24 };

enum { HOLD_NS = 5000 }; /* about as long as it takes to send a signal */

/* These order nothing. */
static struct {
    _Atomic bool is_on;
    _Atomic uint32_t process; /* a child of `clone` has no sampler thread to release its guard */
} guard;

JP_ZERO_ON_FORK(guard);

static void enter(jp_thread_slot *slot) {
    uint32_t word = 0;
    while (!atomic_compare_exchange_weak(&slot->call_guard, &word, IN_CALL))
        for (; word & HELD && jp_os_process_id() == atomic_load(&guard.process);
             word = atomic_load(&slot->call_guard))
            jp_os_await_change(&slot->call_guard, word, HOLD_NS);
    if (word & SIGNALLED) /* the signal may still be pending, and any system call delivers it */
        jp_os_thread_id();
}

/* A handler may leave a call by longjmp, so the guard is a flag and not a depth. */
static uint32_t leave(jp_thread_slot *slot) {
    uint32_t word = atomic_load(&slot->call_guard);
    while (word & IN_CALL && !atomic_compare_exchange_weak(&slot->call_guard, &word, 0))
        continue;
    return word & IN_CALL ? word / ONE_PERIOD : 0;
}

#define NUMBER(name) NUMBER_OF_##name,
enum { GUARDED_CALLS(NUMBER) CALL_COUNT };

static jp_import imports[CALL_COUNT];

/* Every guarded function takes at most seven words, and returns one. */
typedef long (*function)(long, long, long, long, long, long, long);

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g

JP_NOINLINE static long call(PARAMETERS, int number) {
    function original = imports[number].original;
    jp_thread_slot *slot = atomic_load(&guard.is_on) ? jp_thread_slot_current() : NULL;
    if (!slot)
        return original(a, b, c, d, e, f, g);
    int saved_errno = errno;
    enter(slot);
    errno = saved_errno;
    long result = original(a, b, c, d, e, f, g);
    uint32_t periods = leave(slot);
    if (periods) {
        saved_errno = errno;
        jp_signal_sample_return((uintptr_t)original, JP_CALLERS_SP, periods);
        errno = saved_errno;
    }
    return result;
}

#define HOOK(name)                                                                                 \
    JP_READS_ANYTHING static long guarded_##name(PARAMETERS) {                                     \
        return call(a, b, c, d, e, f, g, NUMBER_OF_##name);                                        \
    }
GUARDED_CALLS(HOOK)

#define IMPORT(name) {#name, guarded_##name, NULL},
static jp_import imports[] = {GUARDED_CALLS(IMPORT)};

enum jp_interposed jp_guard_start(void) {
    static enum jp_interposed outcome = JP_INTERPOSED_SO_FAR; /* only the worker calls this */
    atomic_store(&guard.process, jp_os_process_id());
    atomic_store(&guard.is_on, true);
    if (outcome == JP_INTERPOSED_SO_FAR)
        outcome = jp_interpose(imports, CALL_COUNT);
    return outcome;
}

void jp_guard_stop(void) {
    atomic_store(&guard.is_on, false);
}

bool jp_guard_is_in_call(const jp_thread_slot *slot) {
    return atomic_load(&slot->call_guard) & IN_CALL;
}

bool jp_guard_hold(jp_thread_slot *slot) {
    uint32_t word = atomic_load(&slot->call_guard);
    while (!(word & IN_CALL) &&
           !atomic_compare_exchange_weak(&slot->call_guard, &word, word | HELD))
        continue;
    return !(word & IN_CALL);
}

void jp_guard_release(jp_thread_slot *slot, bool has_signalled) {
    if (has_signalled)
        atomic_fetch_or(&slot->call_guard, SIGNALLED);
    atomic_fetch_and(&slot->call_guard, ~(uint32_t)HELD);
}

bool jp_guard_defer(jp_thread_slot *slot, uint32_t periods) {
    uint32_t word = atomic_load(&slot->call_guard);
    while (word & IN_CALL && word / ONE_PERIOD + (uint64_t)periods < MOST_PERIODS)
        if (atomic_compare_exchange_weak(&slot->call_guard, &word, word + periods * ONE_PERIOD))
            return true;
    return false;
}

uint32_t jp_guard_deferred(const jp_thread_slot *slot) {
    return atomic_load(&slot->call_guard) / ONE_PERIOD;
}

bool jp_guard_abandon(jp_thread_slot *slot, uint32_t deferred) {
    uint32_t word = atomic_load(&slot->call_guard);
    return word / ONE_PERIOD == deferred &&
           atomic_compare_exchange_strong(&slot->call_guard, &word, 0);
}
