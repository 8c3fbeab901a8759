/* One perf map or jitdump, read as it grows. It is open only while it is read, so any thread may do
 * that, under JP_LOCK_ANNOUNCED. Not for handlers. */
#ifndef JP_PERF_FILES_FOLLOWED_FILE_H
#define JP_PERF_FILES_FOLLOWED_FILE_H

#include <sys/stat.h>

#include "runtimes/perf_files/code_record.h"

typedef struct {
    uintptr_t start, end;
} jp_address_range;

/* The first `size` bytes of a file, and a hash by which to tell that they are still there. */
typedef struct {
    uint64_t size, hash;
} jp_file_part;

typedef struct {
    /* Its owner sets these, and zeroes the rest. */
    char *path;
    bool is_jitdump;
    bool is_by_descriptor; /* the path is a link in /proc, since the file has been deleted */
    uint64_t inode;        /* of a jitdump */
    jp_jitdump_reader jitdump;

    /* If it is an ancestor's, it is read no further than to the fork. Both are 0 otherwise. */
    uint64_t size_at_fork, time_of_fork;

    jp_file_part read;
    uint64_t freed;           /* how far its blocks have been given back */
    jp_file_part preexisting; /* may be of an earlier program with this pid */
    jp_buffer mapped_at_load; /* of jp_address_range: in that part, only code in them counts */
    struct stat finished;     /* as it was when all had last been read */
    uint64_t finished_at;
    jp_perf_map_reader map;
    bool is_own_line; /* jitprof itself exported the line that was read last */
} jp_followed_file;

/* Reads on until the deadline. False if there is no such file, or it is not to be read. */
bool jp_followed_file_read(jp_followed_file *file, uint64_t deadline);

/* Marks what the file holds now as perhaps an earlier program's. True if it may be this one's too.
 */
bool jp_followed_file_mark_preexisting(jp_followed_file *file);

/* Frees what it owns, its path included. */
void jp_followed_file_free(jp_followed_file *file);

/* Flushes the streams of this process's perf map and jitdumps, but for those that are in use, since
 * stdio may hold a runtime's entries back until exit. It takes stdio's lock on its list of streams,
 * so the caller must not hold JP_LOCK_ANNOUNCED. */
void jp_writers_flush(void);

#endif
