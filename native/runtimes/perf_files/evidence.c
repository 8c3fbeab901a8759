#include "runtimes/perf_files/evidence.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "os/os.h"
#include "runtimes/perf_files/entry.h"

static char map_path[64];
static _Atomic bool has_map; /* orders nothing */

void jp_evidence_set_map(const char *path) {
    snprintf(map_path, sizeof map_path, "%s", path);
}

void jp_evidence_expect_map(void) {
    atomic_store_explicit(&has_map, true, memory_order_relaxed);
}

static uint64_t map_size(void) {
    struct stat status;
    if (lstat(map_path, &status) == 0)
        return (uint64_t)status.st_size;
    return errno == ENOENT ? 0 : JP_MAP_SIZE_UNKNOWN;
}

/* It keeps to the address's page, which stays mapped for as long as the thread runs in it. */
JP_READS_ANYTHING static jp_code_window window_at(uintptr_t address, jp_memory *memory) {
    jp_code_window window = {.address = address};
    uintptr_t page = address - address % JP_PAGE, half = sizeof window.bytes / 2;
    uintptr_t last = page + JP_PAGE - sizeof window.bytes;
    uintptr_t start = address - page < half ? page : address - half > last ? last : address - half;
    const volatile uint8_t *code = jp_memory_view(memory, (void *)start, sizeof window.bytes);
    for (size_t i = 0; code && i < sizeof window.bytes; i++)
        window.bytes[i] = code[i];
    window.start = code ? start : 0;
    return window;
}

bool jp_evidence_gather(jp_frame *frames, size_t count, jp_memory *memory, jp_evidence *evidence) {
    bool has_announced = false;
    size_t windows = evidence->count = 0;
    for (jp_frame *frame = frames; frame < frames + count; frame++) {
        const jp_region *region = jp_frame_is_announced(frame) ? frame->region : NULL;
        has_announced |= region != NULL;
        if (windows == JP_COUNT(evidence->frames) ||
            (region ? !jp_entry_of(region)->digests : !jp_frame_is_unknown_code(frame)))
            continue;
        windows++;
        jp_code_window window =
            window_at(region ? region->start + frame->offset : frame->code, memory);
        if (region && jp_entry_compare(region, &window) != JP_CODE_REPLACED)
            continue;
        *frame = jp_unknown_code_frame(window.address);
        evidence->frames[evidence->count++] = (struct jp_unknown_frame){window, region};
    }
    if (!has_announced && !evidence->count)
        return false;
    bool needs_size = evidence->count || atomic_load_explicit(&has_map, memory_order_relaxed);
    evidence->moment =
        (jp_moment){jp_os_monotonic_ns(), needs_size ? map_size() : JP_MAP_SIZE_UNKNOWN};
    return true;
}
