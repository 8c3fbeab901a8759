/* What is known only once Python has been finalized: the exit status, and what finalizing cost. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/records.h"
#include "os/os.h"
#include "recorder/recorder.h"

static struct {
    char path[PATH_MAX];
    struct stat status;
    pid_t process;
    bool is_registered;
} noted;

static void add_number(jp_buffer *out, const char *key, uint64_t number) {
    char value[24];
    snprintf(value, sizeof value, "%" PRIu64, number);
    size_t begun = jp_record_begin(out, JP_TAG_INFO);
    jp_buffer_add_text(out, key);
    jp_buffer_add_text(out, value);
    jp_record_end(out, begun);
}

static bool is_unchanged(int file) {
    struct stat now;
    return fstat(file, &now) == 0 && now.st_dev == noted.status.st_dev &&
           now.st_ino == noted.status.st_ino && now.st_size == noted.status.st_size;
}

static void append_note(int exit_status) {
    if (noted.process != getpid())
        return;
    int file = open(noted.path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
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

/* Only glibc tells its handlers the status. */
#ifdef __GLIBC__
static void at_exit(int status, void *unused) {
    (void)unused;
    append_note(status & 0xff);
}

static bool register_handler(void) {
    return on_exit(at_exit, NULL) == 0;
}
#else
static void at_exit(void) {
    append_note(0);
}

static bool register_handler(void) {
    return atexit(at_exit) == 0;
}
#endif

void jp_exit_record_to(const char *path) {
    noted.process = 0;
    if (strlen(path) >= sizeof noted.path || stat(path, &noted.status) != 0)
        return;
    strcpy(noted.path, path);
    noted.process = getpid();
    noted.is_registered = noted.is_registered || register_handler();
}
