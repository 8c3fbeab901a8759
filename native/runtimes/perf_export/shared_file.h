/* A file that is appended to from the program's own threads, in a folder that others may write to.
 * Not for handlers. Failures are as in jitprof.h. */
#ifndef JP_PERF_EXPORT_SHARED_FILE_H
#define JP_PERF_EXPORT_SHARED_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* It starts zeroed. */
typedef struct {
    bool is_open;
    int descriptor;
    int error; /* of the first write that failed; none is tried after it */
    dev_t device;
    ino_t inode;
    char path[PATH_MAX];
} jp_perf_file;

/* Opens FOLDER/PREFIX-PID.SUFFIX, which must be new or a plain file of this user's alone. */
int jp_perf_file_open(jp_perf_file *file, const char *folder, const char *prefix,
                      const char *suffix);

/* Appends all the parts at once, so that no other writer's bytes come between them. */
void jp_perf_file_append(jp_perf_file *file, const struct iovec *parts, int count);

/* Fails if a write has. A file that is not open is left alone. */
int jp_perf_file_close(jp_perf_file *file);

#endif
