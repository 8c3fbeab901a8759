#include "os/own_threads_posix.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int jp_own_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*run)(void *),
                  enum jp_own_thread which) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(handle, attributes, run, (void *)(uintptr_t)which);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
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
