#include "runtimes/perf_export/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"

enum { OWNER_ONLY = S_IRUSR | S_IWUSR };

/* A program that has closed its standard streams would otherwise print into the file. */
static int move_above_standard_streams(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static const char *find_refusal(int descriptor, struct stat *status) {
    if (fstat(descriptor, status))
        return strerror(errno);
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (status->st_uid != geteuid())
        return "it belongs to another user";
    if (status->st_nlink != 1)
        return "it is a hard link";
    fchmod(descriptor, OWNER_ONLY);
    return NULL;
}

int jp_perf_file_open(jp_perf_file *file, const char *folder, const char *prefix,
                      const char *suffix) {
    int length =
        snprintf(file->path, sizeof file->path, "%s/%s-%d.%s", folder, prefix, getpid(), suffix);
    if (length >= (int)sizeof file->path)
        return jp_fail("cannot write a %s file: the folder's name is too long", suffix);
    int flags = O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int descriptor = move_above_standard_streams(open(file->path, flags, OWNER_ONLY));
    if (descriptor < 0)
        return jp_fail("cannot write %s: %s", file->path,
                       errno == ELOOP ? "it is a symbolic link" : strerror(errno));
    struct stat status;
    const char *refusal = find_refusal(descriptor, &status);
    if (refusal) {
        close(descriptor);
        return jp_fail("cannot write %s: %s", file->path, refusal);
    }
    file->is_open = true;
    file->descriptor = descriptor;
    file->error = 0;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return 0;
}

/* The program may have closed the descriptor, and got its number again for a file of its own. */
static bool is_still_ours(const jp_perf_file *file, struct stat *status) {
    return fstat(file->descriptor, status) == 0 && status->st_dev == file->device &&
           status->st_ino == file->inode;
}

/* Writing past the limit would raise SIGXFSZ. */
static bool is_within_size_limit(size_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur;
}

static int append(const jp_perf_file *file, const struct iovec *parts, int count) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    struct stat status;
    if (!is_still_ours(file, &status))
        return EBADF;
    if (!is_within_size_limit((size_t)status.st_size + size))
        return EFBIG;
    ssize_t written = TEMP_FAILURE_RETRY(writev(file->descriptor, parts, count));
    return written < 0 ? errno : (size_t)written < size ? ENOSPC : 0;
}

void jp_perf_file_append(jp_perf_file *file, const struct iovec *parts, int count) {
    if (!file->error)
        file->error = append(file, parts, count);
}

int jp_perf_file_close(jp_perf_file *file) {
    if (!file->is_open)
        return 0;
    struct stat status;
    if (is_still_ours(file, &status))
        close(file->descriptor);
    file->is_open = false;
    return file->error ? jp_fail("%s ends early: %s", file->path, strerror(file->error)) : 0;
}
