#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/os.h"
#include "os/own_threads_posix.h"
#include "os/sandbox_linux.h"

static struct {
    pthread_t handle;
    bool has_descriptors;
} threads[JP_OWN_THREAD_COUNT];

static void *run_thread(void *argument) {
    enum { UNSHARE_FIRST = 2 };
    enum jp_own_thread which = (enum jp_own_thread)(uintptr_t)argument;
    threads[which].has_descriptors = jp_sandbox_allows(JP_CLOSE_RANGE) &&
                                     syscall(JP_SYS_CLOSE_RANGE, 0u, ~0u, UNSHARE_FIRST) == 0;
    if (jp_sandbox_allows(JP_PRCTL))
        pthread_setname_np(pthread_self(), jp_own_name(which));
    jp_own_run(which);
    return NULL;
}

/* glibc takes the thread-locals of the libraries that came with the process out of each stack. */
static size_t locals_size;

static int add_locals(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    for (size_t i = 0; i < library->dlpi_phnum; i++)
        if (library->dlpi_phdr[i].p_type == PT_TLS && library->dlpi_tls_data)
            locals_size += library->dlpi_phdr[i].p_memsz + library->dlpi_phdr[i].p_align;
    return 0;
}

JP_AT_LOAD(measure_locals) {
    dl_iterate_phdr(add_locals, NULL);
}

int jp_own_spawn(enum jp_own_thread which) {
    /* The default of 8 MB would count against the program's RLIMIT_AS. */
    enum { STACK_BYTES = 512 << 10 };
    jp_sandbox_refresh(); /* a thread has the filters of the one that starts it */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES + locals_size);
    int error = jp_own_create(&threads[which].handle, &attributes, run_thread, which);
    pthread_attr_destroy(&attributes);
    return error;
}

void jp_own_await_end(enum jp_own_thread which) {
    pthread_join(threads[which].handle, NULL);
    uint32_t id = jp_own_id(which);
    /* The kernel counts the thread a little longer, and CPython warns of a fork among threads. */
    for (int tries = 0; tries < 1000 && syscall(SYS_tgkill, getpid(), id, 0) == 0; tries++)
        jp_os_yield();
}

bool jp_own_has_descriptors(enum jp_own_thread which) {
    return threads[which].has_descriptors;
}

int jp_own_borrow_stderr(void) {
    const char *path = "/proc/self/fd/2";
    if (!threads[JP_WORKER].has_descriptors)
        return fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct stat status;
    if (stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))
        return open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    /* A socket cannot be opened again, and a file would not share the program's place in it. */
    jp_sandbox_refresh();
    int process = jp_sandbox_allows(JP_PIDFD) ? (int)syscall(JP_SYS_PIDFD_OPEN, getpid(), 0) : -1;
    if (process < 0)
        return -1;
    int file = (int)syscall(JP_SYS_PIDFD_GETFD, process, STDERR_FILENO, 0);
    close(process);
    return file;
}
