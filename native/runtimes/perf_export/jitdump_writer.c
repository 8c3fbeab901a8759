#include "runtimes/perf_export/jitdump_writer.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/errors.h"
#include "binary/jitdump.h"
#include "os/mappings_linux.h"
#include "os/os.h"

#ifdef JP_ON_X86_64
enum { VERSION = 1, MACHINE = EM_X86_64 };
#else
enum { VERSION = 1, MACHINE = EM_AARCH64 };
#endif

typedef struct {
    uint32_t kind, size;
    uint64_t time;
} record_header;

/* The name and the code follow. */
typedef struct {
    record_header header;
    uint32_t process, thread;
    uint64_t virtual_address, address, size, index;
} load_record;

/* The entries follow. */
typedef struct {
    record_header header;
    uint64_t address, entry_count;
} debug_record;

/* The file's name follows. */
typedef struct {
    uint64_t address;
    uint32_t line, discriminator;
} debug_entry;

static void clear_if_same(const jp_mapping *mapping, void *context) {
    const jp_perf_file **file = context;
    if (*file && mapping->inode == (*file)->inode &&
        strstr(mapping->path, strrchr((*file)->path, '/')))
        *file = NULL;
}

/* Whoever writes a jitdump keeps it mapped, which tells it from one that an old process left. */
static bool is_mapped_here(const jp_perf_file *file) {
    jp_mappings_visit_all(clear_if_same, &file);
    return !file;
}

/* Returns NULL, or why it cannot. */
static const char *start_new_file(jp_perf_file *file) {
    if (is_mapped_here(file))
        return "this process writes it already; choose another folder";
    if (ftruncate(file->descriptor, 0))
        return strerror(errno);
    jp_jitdump_header header = {
        .magic = JP_JITDUMP_MAGIC,
        .version = VERSION,
        .size = sizeof header,
        .machine = MACHINE,
        .padding = JP_JITDUMP_BY_JITPROF,
        .process = jp_os_process_id(),
        .time = jp_os_monotonic_ns(),
    };
    jp_perf_file_append(file, &(struct iovec){&header, sizeof header}, 1);
    if (file->error)
        return strerror(file->error);
    /* perf learns of the file from this mapping. */
    if (mmap(NULL, JP_PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file->descriptor, 0) == MAP_FAILED)
        return "it cannot be mapped as executable; choose another folder";
    return NULL;
}

int jp_jitdump_open(jp_perf_file *file, const char *folder) {
    static struct {
        dev_t device;
        ino_t inode; /* never reused, since the file stays mapped */
    } last;
    if (jp_perf_file_open(file, folder, "jit", "dump"))
        return -1;
    if (file->device == last.device && file->inode == last.inode)
        return 0;
    const char *refusal = start_new_file(file);
    if (refusal) {
        jp_perf_file_close(file);
        return jp_fail("cannot write %s: %s", file->path, refusal);
    }
    last.device = file->device;
    last.inode = file->inode;
    return 0;
}

static void add_entry(jp_buffer *entries, uintptr_t address, int32_t line, const char *source) {
    jp_buffer_add(entries, &(debug_entry){address, (uint32_t)line, 0}, sizeof(debug_entry));
    jp_buffer_add(entries, source, strlen(source) + 1);
}

static void add_lines(jp_perf_file *file, const jp_region *region, const char *source) {
    const jitprof_line *lines = region->annotations->lines;
    size_t count = region->annotations->line_count;
    jp_buffer entries = {0};
    for (size_t i = 0; i < count; i++)
        add_entry(&entries, region->start + lines[i].code_offset, lines[i].line, source);
    /* perf ends the table at its last entry. */
    add_entry(&entries, region->end, lines[count - 1].line, source);
    debug_record record = {
        {JP_JITDUMP_DEBUG_INFO, (uint32_t)(sizeof record + entries.size), jp_os_monotonic_ns()},
        .address = region->start,
        .entry_count = count + 1,
    };
    struct iovec parts[] = {{&record, sizeof record}, {entries.bytes, entries.size}};
    if (!entries.failed && entries.size <= UINT32_MAX - sizeof record)
        jp_perf_file_append(file, parts, JP_COUNT(parts));
    jp_buffer_free(&entries);
}

void jp_jitdump_add(jp_perf_file *file, const jp_region *region, const char *name) {
    size_t size = region->end - region->start, name_size = strlen(name) + 1;
    if (!jp_os_is_range_readable(region->start, size))
        return; /* it was freed and never closed; only the kernel reads it, so nothing can fault */
    if (region->annotations->line_count > 0)
        add_lines(file, region, region->annotations->file ? region->annotations->file : name);
    load_record record = {
        {JP_JITDUMP_LOAD, (uint32_t)(sizeof record + name_size + size), jp_os_monotonic_ns()},
        .process = jp_os_process_id(),
        .thread = jp_os_thread_id(),
        .virtual_address = region->start,
        .address = region->start,
        .size = size,
        .index = region->id,
    };
    struct iovec parts[] = {
        {&record, sizeof record}, {(void *)name, name_size}, {(void *)region->start, size}};
    jp_perf_file_append(file, parts, JP_COUNT(parts));
}
