#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "os/own_threads_posix.h"
#include "os/system_macos.h"

static void *run_thread(void *argument) {
    enum jp_own_thread which = (enum jp_own_thread)(uintptr_t)argument;
    pthread_setname_np(jp_own_name(which));
    jp_own_run(which);
    return NULL;
}

int jp_own_spawn(enum jp_own_thread which) {
    enum { STACK_BYTES = 8 << 20 }; /* as on Linux; the default is 512 KB */
    return jp_own_create(which, STACK_BYTES, run_thread);
}

bool jp_own_is_counted(uint32_t thread) {
    return jp_macos_read_about_thread(thread, &(struct proc_threadinfo){0});
}

/* A process has one table of descriptors. */
bool jp_own_has_descriptors(enum jp_own_thread which) {
    (void)which;
    return false;
}

int jp_own_borrow_stderr(void) {
    return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}
