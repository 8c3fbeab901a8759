/* Finding this process's perf map and jitdumps, and choosing when to read them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/mappings_linux.h"
#include "os/os_posix.h"
#include "registry/registry.h"
#include "runtimes/perf_files/file_names.h"
#include "runtimes/perf_files/followed_file.h"
#include "runtimes/perf_files/perf_files.h"
#include "runtimes/perf_files/regions.h"

enum {
    ROUND_NS = 10000000,
    CATCH_UP_NS = 2000000000,
    /* Only unknown code starts a search of the mappings, which may have 1/200 of the time. */
    SEARCH_SHARE = 200,
    LONGEST_REST_NS = 1000000000,
};

/* Under JP_LOCK_ANNOUNCED. An ancestor's files come first, so that this process's entries win. */
static struct {
    jp_buffer files;          /* of jp_followed_file */
    uint32_t process, parent; /* the second is 0 unless its jitdumps are still to be found */
    uint64_t time_of_fork, last_read, next_search;
    bool has_searched;
    bool has_unknown_code; /* in any sample so far */
} follower;

static size_t file_count(void) {
    return JP_BUFFER_COUNT(jp_followed_file, &follower.files);
}

static jp_followed_file *file_at(size_t index) {
    return (jp_followed_file *)follower.files.bytes + index;
}

/* NULL when out of memory. */
static jp_followed_file *add_file(const char *path) {
    jp_followed_file file = {.path = strdup(path)};
    if (file.path)
        JP_BUFFER_PUSH(&follower.files, file);
    if (file.path && !follower.files.failed)
        return file_at(file_count() - 1);
    follower.files.failed = false; /* a later search may try again */
    free(file.path);
    return NULL;
}

static void drop_file(size_t index) {
    jp_followed_file *file = file_at(index);
    jp_followed_file_free(file);
    follower.files.size -= sizeof *file;
    memmove(file, file + 1, (file_count() - index) * sizeof *file);
}

static jp_followed_file *add_perf_map(void) {
    char path[64];
    snprintf(path, sizeof path, JP_PERF_MAP_FORMAT, follower.process);
    jp_evidence_set_map(path);
    return add_file(path);
}

static void read_files(uint64_t for_ns) {
    uint64_t now = jp_os_monotonic_ns();
    for (size_t i = 0; i < file_count(); i++) {
        jp_followed_file *file = file_at(i);
        bool is_there = jp_followed_file_read(file, jp_os_monotonic_ns() + for_ns);
        bool is_done = file->time_of_fork && file->finished_at > file->time_of_fork;
        if (is_done || (!is_there && file->is_jitdump))
            drop_file(i--);
    }
    follower.last_read = now;
}

/* Jitdumps */

static bool is_followed(uint64_t inode) {
    JP_FOR_EACH(jp_followed_file, file, &follower.files)
        if (file->is_jitdump && file->inode == inode)
            return true;
    return false;
}

static void add_jitdump(const char *path, uint64_t inode, uint32_t process, bool is_deleted) {
    bool is_parents = process == follower.parent;
    if (is_followed(inode) || (process != follower.process && !is_parents))
        return;
    jp_followed_file *file = add_file(path);
    if (!file)
        return;
    file->is_jitdump = true;
    file->is_by_descriptor = is_deleted;
    file->inode = inode;
    file->jitdump.process = process;
    if (!is_parents)
        return;
    jp_followed_file parents = *file;
    parents.time_of_fork = follower.time_of_fork;
    memmove(file_at(1), file_at(0), (file_count() - 1) * sizeof parents);
    *file_at(0) = parents;
}

typedef struct {
    jp_buffer anonymous; /* of jp_address_range */
    jp_buffer deleted;   /* the inodes of jitdumps that have no name any more */
} search;

static void note_range(const jp_mapping *mapping, void *ranges) {
    jp_address_range range = {mapping->start, mapping->end};
    JP_BUFFER_PUSH(ranges, range);
}

static void note_mapping(const jp_mapping *mapping, void *context) {
    search *search = context;
    bool is_deleted;
    uint32_t process = jp_jitdump_process(mapping->path, &is_deleted);
    if (!mapping->inode)
        note_range(mapping, &search->anonymous);
    else if (process && !is_deleted)
        add_jitdump(mapping->path, mapping->inode, process, false);
    else if (process && !is_followed(mapping->inode))
        jp_buffer_add(&search->deleted, &mapping->inode, sizeof mapping->inode);
}

static bool has_inode(const jp_buffer *inodes, uint64_t inode) {
    JP_FOR_EACH(const uint64_t, each, inodes)
        if (*each == inode)
            return true;
    return false;
}

/* A deleted file can be reached for as long as its writer has it open. */
static void follow_if_deleted(uint32_t descriptor, void *inodes) {
    static char path[32], target[4096];
    snprintf(path, sizeof path, "/proc/self/fd/%u", descriptor);
    ssize_t length = readlink(path, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    bool is_deleted;
    uint32_t process = jp_jitdump_process(target, &is_deleted);
    struct stat status;
    if (process && stat(path, &status) == 0 && has_inode(inodes, status.st_ino))
        add_jitdump(path, status.st_ino, process, true);
}

static void search_and_read(uint64_t for_ns) {
    search search = {0};
    uint64_t before = jp_os_thread_cpu_ns();
    jp_mappings_visit(note_mapping, &search);
    if (search.deleted.size)
        jp_os_list_numbered("/proc/self/fd", follow_if_deleted, &search.deleted);
    follower.next_search =
        jp_os_monotonic_ns() + jp_os_backoff_ns(before, SEARCH_SHARE, LONGEST_REST_NS);
    follower.has_searched = true;
    follower.parent = 0; /* its jitdumps were all mapped by the time of the fork */
    read_files(for_ns);
    JP_FOR_EACH(jp_address_range, range, &search.anonymous)
        jp_announced_note_mapping(range->start, range->end);
    jp_buffer_free(&search.anonymous);
    jp_buffer_free(&search.deleted);
}

/* When to read */

void jp_announced_follow(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    read_files(ROUND_NS);
    jp_os_unlock(JP_LOCK_ANNOUNCED);
}

void jp_announced_catch_up(bool looks_for_jitdumps) {
    int saved_errno = errno;
    jp_os_lock(JP_LOCK_ANNOUNCED);
    (looks_for_jitdumps || !follower.has_searched ? search_and_read : read_files)(CATCH_UP_NS);
    if (looks_for_jitdumps) /* that one was not for unknown code, so the next need not wait */
        follower.next_search = 0;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
    errno = saved_errno;
}

static void before_recording(void) {
    jp_announced_catch_up(true);
}

static void before_snapshot(void) {
    jp_announced_catch_up(false);
}

void jp_announced_expect_change(void) {
    if (jp_registry_is_held())
        jp_announced_catch_up(true);
}

/* Flushes the program's stdio streams for the files. */
static void flush_writers(void) {
    bool has_file = false;
    jp_os_lock(JP_LOCK_ANNOUNCED);
    JP_FOR_EACH(jp_followed_file, file, &follower.files)
        has_file |= access(file->path, F_OK) == 0;
    jp_os_unlock(JP_LOCK_ANNOUNCED);
    if (has_file)
        jp_writers_flush();
}

void jp_announced_review(jp_sample *sample) {
    const jp_evidence *evidence = jp_evidence_of(sample);
    if (!evidence)
        return;
    jp_os_lock(JP_LOCK_ANNOUNCED);
    if (evidence->count && evidence->moment.time >= follower.next_search)
        search_and_read(ROUND_NS);
    else if (evidence->moment.time > follower.last_read)
        read_files(ROUND_NS);
    follower.has_unknown_code |= evidence->count > 0;
    jp_review_sample(sample);
    jp_os_unlock(JP_LOCK_ANNOUNCED);
}

static bool finish(void) {
    jp_os_lock(JP_LOCK_ANNOUNCED);
    (follower.has_unknown_code ? search_and_read : read_files)(CATCH_UP_NS);
    follower.next_search = 0; /* the next recording must not wait for this one's search */
    bool has_updates = jp_announced_has_updates();
    jp_os_unlock(JP_LOCK_ANNOUNCED);
    return has_updates;
}

JP_AT_LOAD(add_perf_files) {
    static jp_code_source source = {.on = {[JP_BEFORE_RECORDING] = before_recording,
                                           [JP_EACH_ROUND] = jp_announced_follow,
                                           [JP_BEFORE_SNAPSHOT] = before_snapshot,
                                           [JP_BEFORE_STOP] = flush_writers}};
    static const jp_late_namer namer = {.gather = jp_evidence_gather,
                                        .take_updates = jp_announced_take_updates,
                                        .review = jp_announced_review,
                                        .match = jp_announced_match,
                                        .finish = finish,
                                        .drop_updates = jp_announced_drop_updates};
    jp_code_source_add(&source);
    jp_late_names = &namer;
}

/* What was there before */

/* The parent's files are read as far as they go now. One with the child's pid is a stale one. */
static void inherit_files(void) {
    int saved_errno = errno;
    follower.parent = follower.process;
    follower.process = jp_os_process_id();
    follower.time_of_fork = jp_os_monotonic_ns();
    follower.has_searched = false;
    for (size_t i = 0; i < file_count(); i++) {
        jp_followed_file *file = file_at(i);
        struct stat status;
        if (file->time_of_fork)
            continue;
        file->time_of_fork = follower.time_of_fork;
        if (stat(file->path, &status) == 0)
            file->size_at_fork = (uint64_t)status.st_size;
        else
            drop_file(i--);
    }
    jp_followed_file *map = add_perf_map();
    if (map)
        jp_followed_file_mark_preexisting(map);
    errno = saved_errno;
}

/* The time of the last exec is unknown. But an entry that is in the map already, and is this
 * program's, is of code that is mapped already. */
JP_AT_LOAD(prepare_follower) {
    follower.process = jp_os_process_id();
    jp_followed_file *map = add_perf_map();
    if (map && jp_followed_file_mark_preexisting(map))
        jp_mappings_visit(note_range, &map->mapped_at_load);
}

JP_CALL_ON_FORK(inherit_files);
