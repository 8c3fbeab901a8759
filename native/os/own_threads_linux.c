#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/os.h"
#include "os/own_threads_posix.h"
#include "os/sandbox_linux.h"

static bool has_descriptors[JP_OWN_THREAD_COUNT];

static void *run_thread(void *argument) {
    enum { UNSHARE_FIRST = 2 };
    enum jp_own_thread which = (enum jp_own_thread)(uintptr_t)argument;
    has_descriptors[which] = jp_sandbox_allows(JP_CLOSE_RANGE) &&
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
    return jp_own_create(which, STACK_BYTES + locals_size, run_thread);
}

bool jp_own_is_counted(uint32_t thread) {
    return syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

bool jp_own_has_descriptors(enum jp_own_thread which) {
    return has_descriptors[which];
}

int jp_own_borrow_stderr(void) {
    const char *path = "/proc/self/fd/2";
    if (!has_descriptors[JP_WORKER])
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
