#include <fcntl.h>
#include <unistd.h>

#include "os/os.h"
#include "os/own_threads_posix.h"
#include "os/system_macos.h"

static pthread_t handles[JP_OWN_THREAD_COUNT];

static void *run_thread(void *argument) {
    enum jp_own_thread which = (enum jp_own_thread)(uintptr_t)argument;
    pthread_setname_np(jp_own_name(which));
    jp_own_run(which);
    return NULL;
}

int jp_own_spawn(enum jp_own_thread which) {
    enum { STACK_BYTES = 8 << 20 }; /* as on Linux; the default is 512 KB */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = jp_own_create(&handles[which], &attributes, run_thread, which);
    pthread_attr_destroy(&attributes);
    return error;
}

void jp_own_await_end(enum jp_own_thread which) {
    pthread_join(handles[which], NULL);
    struct proc_threadinfo about;
    /* The kernel counts the thread a little longer, and CPython warns of a fork among threads. */
    for (int tries = 0; tries < 1000 && jp_macos_read_about_thread(jp_own_id(which), &about);
         tries++)
        jp_os_yield();
}

/* A process has one table of descriptors. */
bool jp_own_has_descriptors(enum jp_own_thread which) {
    (void)which;
    return false;
}

int jp_own_borrow_stderr(void) {
    return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}
