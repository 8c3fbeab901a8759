#include "os/mapping_names.h"

#include <stdlib.h>
#include <string.h>

#include "os/mappings_linux.h"
#include "os/os.h"

enum {
    /* The list may be long, so reading it gets only 1/N of the time. */
    SHARE_FOR_MISSES = 20,
    SHARE_FOR_REUSE = 500,
};

typedef struct {
    uintptr_t start, end;
    size_t name_at; /* in the text */
} range;

static void keep(const jp_mapping *mapping, void *context) {
    jp_mapping_names *mappings = context;
    range found = {mapping->start, mapping->end, mappings->text.size};
    jp_buffer_add(&mappings->text, mapping->path, strlen(mapping->path) + 1);
    if (!mappings->text.failed)
        jp_buffer_add(&mappings->ranges, &found, sizeof found);
}

static void read_ranges(jp_mapping_names *mappings) {
    uint64_t began = jp_os_thread_cpu_ns();
    jp_mapping_names_free(mappings);
    jp_mappings_visit(keep, mappings);
    mappings->took = jp_os_thread_cpu_ns() - began;
    mappings->read_at = jp_os_monotonic_ns();
}

static const char *find(const jp_mapping_names *mappings, uintptr_t address) {
    const range *ranges = (const range *)mappings->ranges.bytes;
    JP_PARTITION_POINT(begun, JP_BUFFER_COUNT(range, &mappings->ranges),
                       ranges[i].start <= address);
    bool is_inside = begun && address < ranges[begun - 1].end;
    return is_inside ? (const char *)mappings->text.bytes + ranges[begun - 1].name_at : NULL;
}

const char *jp_mapping_names_find(jp_mapping_names *mappings, uintptr_t address) {
    const char *name = find(mappings, address);
    uint64_t good_for = mappings->took * (name ? SHARE_FOR_REUSE : SHARE_FOR_MISSES);
    if (jp_os_monotonic_ns() - mappings->read_at < good_for)
        return name;
    read_ranges(mappings);
    return find(mappings, address);
}
