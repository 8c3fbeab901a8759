/* Announcing to perf each region as it is registered, in a perf map, a jitdump or both. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/errors.h"
#include "include/jitprof.h"
#include "os/os.h"
#include "registry/generated_code.h"
#include "runtimes/perf_export/jitdump_writer.h"
#include "runtimes/perf_export/perf_export.h"

/* Consecutive lines of the map that were written here. */
typedef struct {
    uint64_t start, end;
    uint64_t first_line; /* its hash: a map can be emptied, and a new one can get the same inode */
} extent;

static struct {
    /* These change under JP_LOCK_CONTROL, and only while `announce` is not the observer. */
    jp_perf_file map, jitdump;
    uint32_t process; /* that is exporting, or 0 */
    /* Under JP_LOCK_CODE. */
    jp_buffer written; /* extents, in order */
    uint64_t written_inode;
} export;

/* The map's reader gets a very long line in parts, so only the start of a line counts. */
static uint64_t hash_line(const void *line, size_t size) {
    return jp_hash(0, line, size < 256 ? size : 256);
}

static void note_written(const char *line, size_t size) {
    off_t end = export.map.error ? -1 : lseek(export.map.descriptor, 0, SEEK_CUR);
    if (end < (off_t)size)
        return;
    extent new = {(uint64_t)end - size, (uint64_t)end, hash_line(line, size)};
    extent *last =
        export.written.size ? (extent *)(export.written.bytes + export.written.size) - 1 : NULL;
    if (last && export.map.inode == export.written_inode && last->end == new.start) {
        last->end = new.end;
        return;
    }
    if (last && (export.map.inode != export.written_inode || last->end > new.start))
        export.written.size = 0;
    export.written_inode = export.map.inode;
    jp_buffer_add(&export.written, &new, sizeof new);
}

bool jp_perf_export_has_written(uint64_t offset, jp_cursor line, bool has_written_previous) {
    jp_os_lock(JP_LOCK_CODE);
    const extent *all = (const extent *)export.written.bytes;
    JP_PARTITION_POINT(begun, JP_BUFFER_COUNT(extent, &export.written), all[i].start <= offset);
    const extent *found = begun && offset < all[begun - 1].end ? &all[begun - 1] : NULL;
    bool has_written = found && has_written_previous;
    if (found && found->start == offset)
        has_written = found->first_line == hash_line(line.at, (size_t)(line.end - line.at));
    jp_os_unlock(JP_LOCK_CODE);
    return has_written;
}

static bool is_exporting(void) {
    return export.process == jp_os_process_id();
}

/* The caller frees it. */
static char *on_one_line(const char *text) {
    char *line = strdup(text);
    for (char *at = line; at && *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    return line;
}

/* Drops each variant's tag, such as #0123abcd-4567cdef, from a name. perf tells code apart by
 * address. */
static void drop_variant_tags(char *name) {
    static const char hex[] = "0123456789abcdef";
    enum { DIGITS = 8, SECOND = 1 + DIGITS + 1, SIZE = SECOND + DIGITS };
    for (char *at = name; (at = strchr(at, '#'));) {
        if (strspn(at + 1, hex) == DIGITS && at[SECOND - 1] == '-' &&
            strspn(at + SECOND, hex) == DIGITS)
            memmove(at, at + SIZE, strlen(at + SIZE) + 1);
        else
            at++;
    }
}

static void add_to_map(const jp_region *region, const char *name) {
    /* perf skips a line whose name has under three bytes. */
    char *line = jp_text_new("%" PRIxPTR " %" PRIxPTR " %-3s\n", region->start,
                             region->end - region->start, name);
    if (!line)
        return;
    struct iovec whole = {line, strlen(line)};
    jp_perf_file_append(&export.map, &whole, 1);
    note_written(line, strlen(line));
    free(line);
}

static void announce(const jp_region *region) {
    if (!is_exporting())
        return;
    int saved_errno = errno;
    char *name = on_one_line(region->annotations->name);
    if (name)
        drop_variant_tags(name);
    if (name && export.map.is_open)
        add_to_map(region, name);
    if (name && export.jitdump.is_open)
        jp_jitdump_add(&export.jitdump, region, name);
    free(name);
    errno = saved_errno;
}

static int stop(void) {
    jp_code_set_observer(NULL);
    export.process = 0;
    return jp_perf_file_close(&export.map) | jp_perf_file_close(&export.jitdump);
}

static int start(bool wants_map, const char *jitdump_folder) {
    if (!wants_map && !jitdump_folder)
        return jp_fail("there is nothing to export to; ask for a perf map, a jitdump or both");
    if (jitdump_folder && !*jitdump_folder)
        return jp_fail("the jitdump's folder has an empty name");
    if (is_exporting())
        return jp_fail("this process is already exporting to perf; stop that first");
    stop(); /* a forked child still has its parent's files open */
    if ((jitdump_folder && jp_jitdump_open(&export.jitdump, jitdump_folder)) ||
        (wants_map && jp_perf_file_open(&export.map, "/tmp", "perf", "map"))) {
        stop();
        return -1;
    }
    export.process = jp_os_process_id();
    jp_code_set_observer(announce);
    return 0;
}

int jitprof_start_perf_export(int wants_map, const char *jitdump_folder) {
    jp_os_lock(JP_LOCK_CONTROL);
    int result = start(wants_map, jitdump_folder);
    jp_os_unlock(JP_LOCK_CONTROL);
    return result;
}

int jitprof_stop_perf_export(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    int result = is_exporting() ? stop() : 0;
    jp_os_unlock(JP_LOCK_CONTROL);
    return result;
}
