/* System calls that a signal would cut short, each made just after some work. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "work.h"

static const struct timespec MOMENT = {0, 30000};

static void work_a_little(void) {
    for (volatile int i = 0; i < 20000; i++) {
    }
}

/* These return how many calls were cut short. */

int wait_in_many_ways(int rounds) {
    int poller = epoll_create1(0), cut = 0;
    sigset_t set;
    sigemptyset(&set);
    sem_t never;
    sem_init(&never, 0, 0);
    for (int round = 0; round < rounds * 8; round++) {
        struct timespec soon;
        work_a_little();
        clock_gettime(CLOCK_REALTIME, &soon);
        soon.tv_nsec += soon.tv_nsec < 999000000 ? MOMENT.tv_nsec : 0;
        errno = 0;
        switch (round % 8) {
        case 0:
            nanosleep(&MOMENT, NULL);
            break;
        case 1:
            usleep(30);
            break;
        case 2:
            ppoll(NULL, 0, &MOMENT, &set);
            break;
        case 3:
            select(0, NULL, NULL, NULL, &(struct timeval){0, 30});
            break;
        case 4:
            epoll_wait(poller, &(struct epoll_event){0}, 1, round % 64 == 4);
            break;
        case 5:
            sigtimedwait(&set, NULL, &MOMENT);
            break;
        case 6:
            sem_timedwait(&never, &soon);
            break;
        default:
            syscall(SYS_nanosleep, &MOMENT, NULL);
        }
        cut += errno == EINTR;
    }
    close(poller);
    return cut;
}

static char block[1 << 20];

static void *drain(void *pipe) {
    static char sink[1 << 16];
    while (read(*(int *)pipe, sink, sizeof sink) > 0)
        continue;
    return NULL;
}

OWN_FRAME int transfer_large_blocks(int rounds) {
    int ends[2], source = open("/dev/urandom", O_RDONLY), cut = pipe(ends);
    pthread_t reader;
    pthread_create(&reader, NULL, drain, ends);
    while (rounds--) {
        cut += read(source, block, sizeof block) != sizeof block;
        cut += write(ends[1], block, sizeof block) != sizeof block;
    }
    close(ends[1]);
    pthread_join(reader, NULL);
    close(ends[0]);
    close(source);
    return cut;
}

/* Without the C library. */
long sleep_by_instruction(long nanoseconds) {
    long result = SYS_nanosleep;
    struct timespec time = {0, nanoseconds};
    __asm__ volatile("syscall" : "+a"(result) : "D"(&time), "S"(0) : "rcx", "r11", "memory");
    return result;
}

OWN_FRAME void make_short_calls(double seconds) {
    for (double until = cpu_time() + seconds; cpu_time() < until;)
        for (int i = 0; i < 1000; i++)
            getppid();
}

static sigjmp_buf timed_out;

static void time_out(int signal) {
    siglongjmp(timed_out, signal);
}

void leave_a_sleep_by_longjmp(void) {
    signal(SIGALRM, time_out);
    if (!sigsetjmp(timed_out, 1))
        ualarm(5000, 0), sleep(100);
    burn(0.3);
}

void exec_in_a_child_of_vfork(void) {
    char *arguments[] = {"true", NULL};
    if (!vfork())
        execv("/bin/true", arguments), _exit(1);
    burn(0.3);
}
