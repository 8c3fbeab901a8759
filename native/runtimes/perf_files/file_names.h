/* The names by which a process's perf map and jitdumps are known. Not for handlers. */
#ifndef JP_PERF_FILES_FILE_NAMES_H
#define JP_PERF_FILES_FILE_NAMES_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define JP_PERF_MAP_FORMAT "/tmp/perf-%" PRIu32 ".map"

/* The process that a path from /proc is for, or 0 if it is no jitdump's. */
static inline uint32_t jp_jitdump_process(const char *path, bool *is_deleted) {
    const char *name = strrchr(path, '/');
    uint32_t process;
    int length = 0;
    if (!name || sscanf(name, "/jit-%9u.dump%n", &process, &length) != 1 || !length)
        return 0;
    *is_deleted = strcmp(name + length, " (deleted)") == 0;
    return *is_deleted || !name[length] ? process : 0;
}

#endif
