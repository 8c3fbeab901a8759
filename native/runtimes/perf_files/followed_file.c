#include "runtimes/perf_files/followed_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/bytes.h"
#include "os/os.h"
#include "os/proc_linux.h"
#include "os/time_posix.h"
#include "runtimes/perf_export/perf_export.h"
#include "runtimes/perf_files/regions.h"

enum { CHUNK = 2 * JP_LONGEST_LINE };

/* Which files to read */

static bool is_acceptable(const jp_followed_file *file, const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() && status->st_nlink <= 1 &&
           (!file->is_jitdump || status->st_ino == file->inode);
}

static bool stat_checked(const jp_followed_file *file, struct stat *status) {
    return (file->is_by_descriptor ? stat : lstat)(file->path, status) == 0 &&
           is_acceptable(file, status);
}

/* Another file may have taken its name since it was checked. */
static int open_checked(const jp_followed_file *file, int access, struct stat *status) {
    int flags = access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int descriptor = open(file->path, flags | (file->is_by_descriptor ? 0 : O_NOFOLLOW));
    if (descriptor < 0 || (fstat(descriptor, status) == 0 && is_acceptable(file, status)))
        return descriptor;
    close(descriptor);
    return -1;
}

static bool is_older_than_process(const struct stat *status) {
    enum { FIELDS_BEFORE_START = 20, SLACK_NS = 20000000 /* a file's times are coarse */ };
    char text[1024];
    jp_os_read_about_thread(jp_os_process_id(), "stat", text, sizeof text);
    const char *field = strrchr(text, ')');
    for (int count = 0; field && count < FIELDS_BEFORE_START; count++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    uint64_t tick_ns = JP_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t age = jp_time_read(CLOCK_BOOTTIME) - strtoull(field, NULL, 10) * tick_ns;
    uint64_t written =
        (uint64_t)status->st_mtim.tv_sec * JP_NS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec;
    return written + SLACK_NS < jp_os_wall_ns() - age;
}

/* Which parts of them */

/* The hash is 0 while the end lies in a record that is being passed over. */
static jp_file_part part_of(int descriptor, uint64_t size) {
    uint8_t ends[2][256] = {0};
    size_t length = size < sizeof *ends ? size : sizeof *ends;
    bool is_there = pread(descriptor, ends[0], length, 0) == (ssize_t)length &&
                    pread(descriptor, ends[1], length, (off_t)(size - length)) == (ssize_t)length;
    return (jp_file_part){size, is_there ? jp_hash(0, ends, sizeof ends) : 0};
}

static bool is_still_there(int descriptor, jp_file_part part) {
    return !part.hash || part_of(descriptor, part.size).hash == part.hash;
}

bool jp_followed_file_mark_preexisting(jp_followed_file *file) {
    struct stat status;
    int descriptor = stat_checked(file, &status) ? open_checked(file, O_RDONLY, &status) : -1;
    if (descriptor < 0)
        return false;
    file->preexisting = part_of(descriptor, (uint64_t)status.st_size);
    close(descriptor);
    return !is_older_than_process(&status);
}

static bool was_mapped_at_load(const jp_followed_file *file, uint64_t address) {
    JP_FOR_EACH(const jp_address_range, range, &file->mapped_at_load)
        if (range->start <= address && address < range->end)
            return true;
    return false;
}

static bool applies(const jp_followed_file *file, const jp_code_record *record) {
    if (file->is_jitdump)
        return !file->time_of_fork || record->time <= file->time_of_fork;
    return (file->read.size >= file->preexisting.size ||
            was_mapped_at_load(file, record->address)) &&
           !file->is_own_line;
}

static void start_over_if_rewritten(jp_followed_file *file, int descriptor,
                                    const struct stat *status) {
    if (!is_still_there(descriptor, file->preexisting))
        file->preexisting = (jp_file_part){0};
    if (!is_still_there(descriptor, file->read)) {
        file->read = (jp_file_part){0};
        file->freed = 0;
        file->is_own_line = false;
        file->map = (jp_perf_map_reader){0};
    }
    if (file->read.size > 0)
        return;
    jp_jitdump_reader_clear(&file->jitdump);
    if (!file->is_jitdump && !file->time_of_fork && is_older_than_process(status))
        file->read.size = (uint64_t)status->st_size;
}

/* Reading */

static void read_items(jp_followed_file *file, jp_cursor data, uint64_t deadline) {
    static jp_code_record record; /* a caller's stack may be small */
    bool is_own_map = !file->is_jitdump && !file->time_of_fork;
    for (uint64_t now; !data.failed && (now = jp_os_monotonic_ns()) < deadline;) {
        size_t size = file->is_jitdump ? jp_jitdump_read(&file->jitdump, data, &record)
                                       : jp_perf_map_read(&file->map, data, &record);
        if (size == 0)
            return;
        jp_entry_time written = {file->finished_at, now, is_own_map ? file->read.size + size : 0};
        jp_cursor item = {data.at, data.at + size, false};
        file->is_own_line = !file->is_jitdump &&
                            jp_perf_export_has_written(file->read.size, item, file->is_own_line);
        if (record.kind != JP_NO_CODE && applies(file, &record))
            jp_announced_apply(&record, written);
        file->read.size += size;
        jp_cursor_take(&data, size);
    }
}

/* Returns whether it came to the end, or to an item that is not all there. */
static bool read_chunks(jp_followed_file *file, int descriptor, const struct stat *status,
                        uint64_t deadline) {
    uint64_t end = (uint64_t)status->st_size;
    if (file->time_of_fork && !file->is_jitdump && file->size_at_fork < end)
        end = file->size_at_fork;
    for (size_t chunk = CHUNK; file->read.size < end && !file->jitdump.has_ended;) {
        uint64_t start = file->read.size;
        size_t wanted = end - start < chunk ? end - start : chunk;
        uint8_t *bytes = malloc(wanted);
        ssize_t size = bytes ? pread(descriptor, bytes, wanted, (off_t)start) : -1;
        if (size > 0)
            read_items(file, (jp_cursor){bytes, bytes + size, false}, deadline);
        free(bytes);
        if (size <= 0 || jp_os_monotonic_ns() >= deadline)
            return false;
        if (file->read.size == start && (wanted < chunk || chunk > JP_LONGEST_RECORD))
            break;
        chunk = file->read.size == start ? 2 * chunk : CHUNK;
    }
    return true;
}

/* Such a runtime never stops writing, and a deleted file is of no use to perf. The blocks at both
 * ends of what has been read stay, for is_still_there. */
static void free_what_was_read(jp_followed_file *file) {
    enum { BLOCK = 1 << 16, LEAST = 4 * BLOCK };
    uint64_t start = file->freed ? file->freed : BLOCK, blocks = file->read.size / BLOCK;
    if (!file->is_by_descriptor || !file->jitdump.has_dialect || file->time_of_fork ||
        blocks * BLOCK < start + LEAST + BLOCK)
        return;
    struct stat status;
    int descriptor = open_checked(file, O_WRONLY, &status);
    if (descriptor < 0)
        return;
    file->freed = (blocks - 1) * BLOCK;
    fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
              (off_t)(file->freed - start));
    close(descriptor);
}

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool jp_followed_file_read(jp_followed_file *file, uint64_t deadline) {
    uint64_t now = jp_os_monotonic_ns();
    struct stat status;
    bool is_there = stat_checked(file, &status);
    if (!is_there || is_same(&status, &file->finished)) {
        file->finished_at = now;
        return is_there;
    }
    if (!file->is_jitdump)
        jp_evidence_expect_map();
    int descriptor = open_checked(file, O_RDONLY, &status);
    if (descriptor < 0)
        return true; /* descriptors may have run out for now */
    start_over_if_rewritten(file, descriptor, &status);
    if (read_chunks(file, descriptor, &status, deadline)) {
        file->finished = status;
        file->finished_at = now;
    }
    file->read = part_of(descriptor, file->read.size);
    close(descriptor);
    free_what_was_read(file);
    return true;
}

void jp_followed_file_free(jp_followed_file *file) {
    free(file->path);
    jp_buffer_free(&file->mapped_at_load);
    jp_jitdump_reader_clear(&file->jitdump);
    *file = (jp_followed_file){0};
}
