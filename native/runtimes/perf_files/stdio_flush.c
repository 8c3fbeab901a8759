#include "runtimes/perf_files/followed_file.h"

#include <stdio_ext.h>
#include <unistd.h>

#include "os/os.h"
#include "runtimes/perf_files/file_names.h"

/* glibc exports these, but no header declares them. */
void _IO_list_lock(void), _IO_list_unlock(void);
void *_IO_iter_begin(void), *_IO_iter_end(void), *_IO_iter_next(void *iterator);
FILE *_IO_iter_file(void *iterator);

static bool is_followed(int descriptor) {
    static char target[4096]; /* under the list's lock; a caller's stack may be small */
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", descriptor);
    ssize_t length = readlink(path, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    uint32_t process = jp_os_process_id();
    snprintf(path, sizeof path, JP_PERF_MAP_FORMAT, process);
    bool is_deleted;
    return strcmp(target, path) == 0 || jp_jitdump_process(target, &is_deleted) == process;
}

void jp_writers_flush(void) {
    _IO_list_lock();
    for (void *each = _IO_iter_begin(); each != _IO_iter_end(); each = _IO_iter_next(each)) {
        FILE *stream = _IO_iter_file(each);
        if (ftrylockfile(stream) != 0) /* a thread may be waiting in it for input */
            continue;
        if (__fpending(stream) && is_followed(fileno_unlocked(stream)))
            fflush_unlocked(stream);
        funlockfile(stream);
    }
    _IO_list_unlock();
}
