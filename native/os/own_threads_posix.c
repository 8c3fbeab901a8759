#include "os/own_threads_posix.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/os.h"

static pthread_t handles[JP_OWN_THREAD_COUNT];

int jp_own_create(enum jp_own_thread which, size_t stack_bytes, void *(*run)(void *)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&handles[which], &attributes, run, (void *)(uintptr_t)which);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

void jp_own_await_end(enum jp_own_thread which) {
    pthread_join(handles[which], NULL);
    /* The kernel counts the thread a little longer, and CPython warns of a fork among threads. */
    for (int tries = 0; tries < 1000 && jp_own_is_counted(jp_own_id(which)); tries++)
        jp_os_yield();
}

static uint64_t identity_of(int file) {
    struct stat status;
    return fstat(file, &status) == 0 ? (uint64_t)status.st_dev << 40 ^ status.st_ino : 0;
}

uint64_t jp_own_stderr_identity(void) {
    return identity_of(STDERR_FILENO);
}

/* On macOS, writing to a broken pipe would signal one of the program's threads. */
static bool has_room(int file) {
    struct pollfd state = {.fd = file, .events = POLLOUT};
    return poll(&state, 1, 0) == 1 && state.revents == POLLOUT;
}

bool jp_own_write_stderr(uint64_t stderr_identity, const char *line) {
    int file = jp_own_borrow_stderr();
    if (file < 0)
        return false;
    bool is_said = identity_of(file) == stderr_identity && has_room(file) &&
                   write(file, line, strlen(line)) > 0;
    close(file);
    return is_said;
}
