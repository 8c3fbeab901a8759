#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "os/mappings_linux.h"
#include "os/os_posix.h"
#include "os/own_threads.h"
#include "os/proc_linux.h"
#include "os/time_posix.h"

uint64_t jp_os_monotonic_ns(void) {
    return jp_time_read(CLOCK_MONOTONIC);
}

/* rt_sigprocmask copies its mask in before it looks at `how`, so an invalid `how` makes it a pure
 * test of the address. It is ten times cheaper than process_vm_readv, and no sandbox denies it. */
bool jp_os_is_readable(uintptr_t address) {
    enum { INVALID_HOW = -1, KERNEL_MASK_BYTES = 8 };
    uintptr_t mask = address & ~(uintptr_t)(KERNEL_MASK_BYTES - 1);
    return mask != 0 &&
           syscall(SYS_rt_sigprocmask, INVALID_HOW, mask, NULL, KERNEL_MASK_BYTES) == -1 &&
           errno == EINVAL;
}

uint32_t jp_os_thread_id(void) {
    return (uint32_t)syscall(SYS_gettid);
}

static void clear_if_inside(const jp_mapping *mapping, void *context) {
    uintptr_t *address = context;
    if (mapping->start <= *address && *address < mapping->end)
        *address = 0;
}

bool jp_os_is_executable(uintptr_t address) {
    uintptr_t unfound = address;
    return jp_mappings_visit(clear_if_inside, &unfound) ? address && !unfound
                                                        : jp_os_is_readable(address);
}

/* opendir would allocate. */
int jp_os_list_numbered(const char *folder, void (*visit)(uint32_t number, void *context),
                        void *context) {
    int listing = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing < 0)
        return errno;
    _Alignas(struct dirent64) char entries[8192];
    for (long size; (size = syscall(SYS_getdents64, listing, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            char *end;
            unsigned long number = strtoul(((struct dirent64 *)(entries + at))->d_name, &end, 10);
            if (!*end)
                visit((uint32_t)number, context);
        }
    }
    close(listing);
    return 0;
}

/* A checked read is a write to a pipe, since sandboxes deny process_vm_readv. */
static JP_THREAD_LOCAL struct {
    int ends[2];
    bool is_open;
} kept;

static bool open_pipe(int ends[2]) {
    return pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0;
}

static void close_pipe(const int ends[2]) {
    close(ends[0]);
    close(ends[1]);
}

/* Only with descriptors of its own can the worker be sure that the program leaves these alone. */
void jp_os_copy_begin(void) {
    kept.is_open = jp_own_has_descriptors(JP_WORKER) && open_pipe(kept.ends);
}

void jp_os_copy_end(void) {
    if (kept.is_open)
        close_pipe(kept.ends);
    kept.is_open = false;
}

bool jp_os_copy(uintptr_t address, size_t size, void *copy) {
    int ends[2] = {kept.ends[0], kept.ends[1]};
    if (!kept.is_open && !open_pipe(ends))
        return false;
    size_t done = 0;
    while (done < size) {
        ssize_t part = syscall(SYS_write, ends[1], address + done, size - done);
        if (part <= 0 || read(ends[0], (char *)copy + done, (size_t)part) != part)
            break;
        done += (size_t)part;
    }
    if (!kept.is_open)
        close_pipe(ends);
    return done == size;
}

void jp_os_stack_bounds(uintptr_t *low, uintptr_t *high) {
    pthread_attr_t attributes;
    void *start = NULL;
    size_t size = SIZE_MAX;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
    }
    *low = (uintptr_t)start;
    *high = *low + size;
}

const char *jp_os_program_name(void) {
    return program_invocation_name;
}

bool jp_os_read_about_thread(uint32_t thread, const char *topic, char *text, size_t capacity) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%u/%s", thread, topic);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity);
    text[size > 0 ? size - 1 : 0] = '\0'; /* over the newline */
    if (file >= 0)
        close(file);
    return size > 0;
}

uint64_t jp_os_resident_bytes(void) {
    char text[128];
    unsigned long pages = 0;
    if (jp_os_read_about_thread(jp_os_thread_id(), "statm", text, sizeof text))
        sscanf(text, "%*u %lu", &pages);
    return (uint64_t)pages * (uint64_t)getpagesize();
}

void jp_os_thread_name(uint32_t thread, char *name, size_t capacity) {
    jp_os_read_about_thread(thread, "comm", name, capacity);
}

bool jp_os_lock_within(pthread_mutex_t *lock, uint64_t ns) {
    struct timespec deadline = jp_time_split(jp_os_wall_ns() + ns);
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

void jp_os_await_change(_Atomic uint32_t *word, uint32_t value, uint64_t ns) {
    struct timespec timeout = jp_time_split(ns);
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, ns ? &timeout : NULL, NULL, 0);
}

void jp_os_wake_waiters(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}
