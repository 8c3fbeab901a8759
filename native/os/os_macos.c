#include "os/os.h"

#include <crt_externs.h>
#include <dirent.h>
#include <errno.h>
#include <libproc.h>
#include <mach/mach.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/os_posix.h"
#include "os/system_macos.h"
#include "os/time_posix.h"

/* Python's time.monotonic reads this one too. */
uint64_t jp_os_monotonic_ns(void) {
    return clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
}

/* A message to the kernel takes no lock and leaves errno alone, so this is handler-safe here. */
bool jp_os_copy(uintptr_t address, size_t size, void *copy) {
    vm_size_t copied = 0;
    return !size || (vm_read_overwrite(mach_task_self(), address, size, (vm_address_t)copy,
                                       &copied) == KERN_SUCCESS &&
                     copied == size);
}

bool jp_os_is_readable(uintptr_t address) {
    return jp_os_copy(address, 1, &(char){0});
}

/* The shared cache is a map inside the map, and only the innermost has the true protection. */
bool jp_os_is_executable(uintptr_t address) {
    vm_address_t start = address;
    vm_size_t size;
    natural_t depth = 64;
    vm_region_submap_short_info_data_64_t region;
    mach_msg_type_number_t count = VM_REGION_SUBMAP_SHORT_INFO_COUNT_64;
    return vm_region_recurse_64(mach_task_self(), &start, &size, &depth,
                                (vm_region_recurse_info_t)&region, &count) == KERN_SUCCESS &&
           start <= address && region.protection & VM_PROT_EXECUTE;
}

/* The kernel counts all the machine's threads from 1, so the low half is as good as the whole. */
uint32_t jp_os_thread_id(void) {
    uint64_t id = 0;
    pthread_threadid_np(NULL, &id);
    return (uint32_t)id;
}

void jp_os_stack_bounds(uintptr_t *low, uintptr_t *high) {
    *high = (uintptr_t)pthread_get_stackaddr_np(pthread_self());
    *low = *high - pthread_get_stacksize_np(pthread_self());
}

const char *jp_os_program_name(void) {
    const char *name = (*_NSGetArgv())[0];
    return name ? name : "";
}

uint64_t jp_os_resident_bytes(void) {
    mach_task_basic_info_data_t task = {0};
    task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&task,
              &(mach_msg_type_number_t){MACH_TASK_BASIC_INFO_COUNT});
    return task.resident_size;
}

bool jp_macos_read_about_thread(uint32_t thread, struct proc_threadinfo *about) {
    return proc_pidinfo(getpid(), PROC_PIDTHREADID64INFO, thread, about, sizeof *about) ==
           sizeof *about;
}

void jp_os_thread_name(uint32_t thread, char *name, size_t capacity) {
    struct proc_threadinfo about;
    snprintf(name, capacity, "%.*s", MAXTHREADNAMESIZE,
             jp_macos_read_about_thread(thread, &about) ? about.pth_name : "");
}

int jp_os_list_numbered(const char *folder, void (*visit)(uint32_t number, void *context),
                        void *context) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno;
    for (struct dirent *entry; (entry = readdir(listing));) {
        char *end;
        unsigned long number = strtoul(entry->d_name, &end, 10);
        if (!*end)
            visit((uint32_t)number, context);
    }
    closedir(listing);
    return 0;
}

/* There is no pthread_mutex_timedlock. */
bool jp_os_lock_within(pthread_mutex_t *lock, uint64_t ns) {
    for (uint64_t began = jp_os_monotonic_ns(); pthread_mutex_trylock(lock) != 0; jp_os_yield())
        if (jp_os_monotonic_ns() - began > ns)
            return false;
    return true;
}

/* As in xnu's <sys/ulock.h>. Programs built with libc++ call these, so they cannot go away; the
 * public wrappers need macOS 14.4. */
int __ulock_wait(uint32_t operation, void *word, uint64_t value, uint32_t microseconds);
int __ulock_wake(uint32_t operation, void *word, uint64_t thread);
enum { COMPARE_AND_WAIT = 1, WAKE_ALL = 0x100, KEEP_ERRNO = 0x1000000 };

void jp_os_await_change(_Atomic uint32_t *word, uint32_t value, uint64_t ns) {
    uint64_t microseconds = ns ? (ns - 1) / 1000 + 1 : 0;
    __ulock_wait(COMPARE_AND_WAIT | KEEP_ERRNO, (void *)word, value,
                 microseconds < UINT32_MAX ? (uint32_t)microseconds : UINT32_MAX);
}

void jp_os_wake_waiters(_Atomic uint32_t *word) {
    __ulock_wake(COMPARE_AND_WAIT | WAKE_ALL | KEEP_ERRNO, (void *)word, 0);
}
