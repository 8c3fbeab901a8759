/* Work whose time is known, threads that Python never sees, and a sandbox. */
#include "work.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double time_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

double cpu_time(void) {
    return time_on(CLOCK_THREAD_CPUTIME_ID);
}

static inline __attribute__((always_inline)) void count_to(int limit) {
    for (volatile int i = 0; i < limit; i++) {
    }
}

OWN_FRAME void burn(double seconds) {
    for (double until = cpu_time() + seconds; cpu_time() < until;)
        count_to(50000);
}

void call_back(void (*function)(void), int times) {
    while (times--)
        function();
}

/* Work that repeats */

/* Both parts run this one loop, so they are equally fast. It also reads the clock, since a signal
 * from another processor tends to arrive as the next system call returns. */
OWN_FRAME double do_part(clockid_t clock) {
    count_to(2000);
    return time_on(clock);
}

OWN_FRAME double first_part(clockid_t clock) {
    return do_part(clock);
}

OWN_FRAME double second_part(clockid_t clock) {
    return do_part(clock);
}

/* The first three tenths of each period go to `first_part`. Returns its share of the calls, which
 * differs on a busy machine: the scheduler too is in step with the clock. */
double repeat(clockid_t clock, double rate, double seconds) {
    long calls = 0, first_calls = 0;
    double now = time_on(clock);
    for (double until = cpu_time() + seconds; ++calls % 256 || cpu_time() < until;) {
        double periods = now * rate;
        int is_first = periods - (long)periods < 0.3;
        first_calls += is_first;
        now = (is_first ? first_part : second_part)(clock);
    }
    return (double)first_calls / calls;
}

/* Threads */

static pthread_t pool[2];
static atomic_bool pool_must_end;

static clockid_t starters_clock;

/* It keeps to a third of its starter's time, so a slow machine makes no more work of it. */
static void *keep_busy(void *unused) {
    while (!pool_must_end) {
        if (cpu_time() < time_on(starters_clock) / 3)
            burn(0.001);
        else
            usleep(3000);
    }
    return unused;
}

void start_pool(void) {
    pthread_getcpuclockid(pthread_self(), &starters_clock);
    for (int i = 0; i < 2; i++)
        pthread_create(&pool[i], NULL, keep_busy, NULL);
}

void end_pool(void) {
    pool_must_end = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(pool[i], NULL);
}

static void *live_briefly(void *unused) {
    burn(0.005);
    return unused;
}

void run_brief_threads(int count) {
    for (pthread_t thread; count--; pthread_join(thread, NULL))
        pthread_create(&thread, NULL, live_briefly, NULL);
}

static void *do_nothing(void *unused) {
    return unused;
}

static void run_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, do_nothing, NULL);
    pthread_join(thread, NULL);
}

/* As a library with a pool of threads does. */
void run_threads_around_forks(void) {
    pthread_atfork(run_a_thread, run_a_thread, run_a_thread);
}

static void *be_cancelled(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;)
        count_to(1000);
    return unused;
}

void cancel_busy_threads(int count) {
    for (pthread_t thread; count--; pthread_join(thread, NULL)) {
        pthread_create(&thread, NULL, be_cancelled, NULL);
        usleep(15000);
        pthread_cancel(thread);
    }
}

/* The number of a signal that a signalfd for all of them holds, or 0. */
int read_any_signal(void) {
    sigset_t all;
    sigfillset(&all);
    struct signalfd_siginfo info = {0};
    int signals = signalfd(-1, &all, SFD_NONBLOCK);
    (void)!read(signals, &info, sizeof info);
    close(signals);
    return info.ssi_signo;
}

void become_true(void) {
    execl("/bin/true", "true", NULL);
}

/* Sandboxes */

/* Adds a filter to every thread. */
int forbid(unsigned call, int is_fatal) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, is_fatal ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
}

/* A change of user takes a process's /proc files from it; one that the user started has them. */
int own_proc_files(void) {
    return prctl(PR_SET_DUMPABLE, 1);
}

int has_perf_events(void) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .exclude_kernel = 1};
    int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    return descriptor >= 0 && close(descriptor) == 0;
}
