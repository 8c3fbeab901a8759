/* What is known only once Python has been finalized: the exit status, and what finalizing cost. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/os.h"
#include "recorder/encoder.h"
#include "recorder/recorder.h"

static struct {
    char path[PATH_MAX];
    struct stat status; /* of that file, when it was named */
    pid_t process;      /* which named it, or 0; any other adds nothing */
    bool is_registered; /* the exit handler is */
} finished;

static void add_number(jp_buffer *out, const char *key, uint64_t number) {
    char value[24];
    snprintf(value, sizeof value, "%" PRIu64, number);
    jp_info_record_add(out, key, value);
}

static bool is_unchanged(int file) {
    struct stat now;
    return fstat(file, &now) == 0 && now.st_dev == finished.status.st_dev &&
           now.st_ino == finished.status.st_ino && now.st_size == finished.status.st_size;
}

static void append_records(int status, void *unused) {
    (void)unused;
    int exit_status = status & 0xff;
    if (finished.process != getpid())
        return;
    int file = open(finished.path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return;
    jp_buffer out = {0};
    if (exit_status)
        add_number(&out, "exit_status", (uint64_t)exit_status);
    add_number(&out, "process_cpu_ns", jp_os_process_cpu_ns());
    if (!out.failed && is_unchanged(file))
        (void)!write(file, out.bytes, out.size);
    jp_buffer_free(&out);
    close(file);
}

#ifndef __GLIBC__ /* which alone tells its handlers the status */
static void append_without_status(void) {
    append_records(0, NULL);
}
#define on_exit(function, argument) atexit(append_without_status)
#endif

void jp_exit_record_to(const char *path) {
    finished.process = 0;
    if (strlen(path) >= sizeof finished.path || stat(path, &finished.status) != 0)
        return;
    strcpy(finished.path, path);
    finished.process = getpid();
    finished.is_registered = finished.is_registered || on_exit(append_records, NULL) == 0;
}
