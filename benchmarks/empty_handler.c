/* The floor for any profiler that samples by signal: one clock, and a handler that does nothing. */
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static int event;

static void do_nothing(int signal) {
    (void)signal;
}

/* Interrupts the calling thread. Returns 0 on success. */
int empty_handler_start(int rate) {
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof clock,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = 1000000000 / rate,
                                    .exclude_kernel = 1};
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};
    signal(SIGUSR1, do_nothing);
    event = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
    return event < 0 || fcntl(event, F_SETOWN_EX, &owner) || fcntl(event, F_SETSIG, SIGUSR1) ||
           fcntl(event, F_SETFL, O_ASYNC);
}

void empty_handler_stop(void) {
    close(event);
}
