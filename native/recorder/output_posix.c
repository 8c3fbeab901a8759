#include "recorder/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/errors.h"
#include "base/format.h"
#include "os/fork.h"

/* A recording reveals the program's code, so only its owner may read it. */
enum { OWNER_ONLY = 0600 };

/* The worker's. A child forgets the descriptor, which it may not even have. */
static int file = -1;
static struct stat created;

/* Where the worker shares the program's descriptors, the number may be another file's by now. */
static bool is_still_ours(void) {
    struct stat now;
    return fstat(file, &now) == 0 && now.st_dev == created.st_dev && now.st_ino == created.st_ino;
}

static int open_regular(const char *path, int flags, struct stat *status) {
    /* Merely opening a pipe or a device can have effects. */
    if (stat(path, status) == 0 && !S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) ? EISDIR : JP_NOT_A_REGULAR_FILE;
    file = open(path, O_RDWR | O_APPEND | O_CLOEXEC | O_NOCTTY | flags, OWNER_ONLY);
    if (file < 0 || fstat(file, status) != 0)
        return errno;
    /* Some file systems have no locks; that is no reason to refuse. */
    return flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? JP_FILE_IN_USE : 0;
}

static bool is_recording(int descriptor) {
    char magic[JP_MAGIC_SIZE];
    return pread(descriptor, magic, sizeof magic, 0) == sizeof magic &&
           memcmp(magic, JP_MAGIC, sizeof magic) == 0;
}

static bool is_free_or_recording(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT;
    int other = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_one = other >= 0 && is_recording(other);
    if (other >= 0)
        close(other);
    return is_one;
}

/* Renames the open file, and opens a new one in its place. */
static int rename_earlier(const char *path) {
    if (!is_recording(file))
        return JP_NOT_A_RECORDING;
    char target[PATH_MAX], kept[PATH_MAX + 1];
    if (!realpath(path, target))
        return errno;
    snprintf(kept, sizeof kept, "%s~", target);
    if (!is_free_or_recording(kept) || rename(target, kept) != 0)
        return JP_CANNOT_KEEP_EARLIER;
    jp_output_close();
    return open_regular(target, O_CREAT | O_EXCL, &created);
}

static int close_on(int error) {
    if (error && file >= 0) {
        close(file);
        file = -1;
    }
    return error;
}

int jp_output_create(const char *path) {
    int error = open_regular(path, O_CREAT, &created);
    if (!error && created.st_size > 0)
        error = rename_earlier(path);
    if (!error)
        (void)!fchmod(file, OWNER_ONLY);
    return close_on(error);
}

int jp_output_reopen(const char *path) {
    struct stat status;
    int error = open_regular(path, 0, &status);
    return close_on(error || is_still_ours() ? error : ESTALE);
}

int jp_output_append(const void *bytes, size_t size) {
    if (!is_still_ours())
        return EBADF;
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

void jp_output_close(void) {
    if (file >= 0 && is_still_ours()) {
        flock(file, LOCK_UN); /* a forked child may share the lock */
        close(file);
    }
    file = -1;
}

static void forget_file(void) {
    file = -1;
}

JP_CALL_ON_FORK(forget_file);
