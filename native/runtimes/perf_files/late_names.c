/* An entry names a sample if it was the last one written for that address before the sample. If
 * there is no such entry, a later one does, provided that it is of the very code that was sampled.
 */

#include <string.h>

#include "os/os.h"
#include "runtimes/perf_files/dialect.h"
#include "runtimes/perf_files/regions.h"

/* Of an entry that is too large to have digests, by the memory as it is now. */
static enum jp_code_comparison compare_with_memory(const jp_region *region,
                                                   const jp_code_window *window) {
    uintptr_t end = window->start + sizeof window->bytes;
    uintptr_t start = window->start > region->start ? window->start : region->start;
    size_t size = (end < region->end ? end : region->end) - start;
    uint8_t now[sizeof window->bytes];
    if (!window->start || !jp_os_copy(start, size, now))
        return JP_CODE_NOT_COMPARED;
    return memcmp(now, window->bytes + (start - window->start), size) ? JP_CODE_PATCHED
                                                                      : JP_CODE_SAME;
}

enum jp_match jp_announced_match(jp_unknown_site *site, const jp_region *region) {
    if (site->window.address < region->start || site->window.address >= region->end)
        return JP_NO_MATCH;
    const jp_entry *entry = jp_entry_of(region);
    enum jp_code_comparison comparison = region->end - region->start > JP_LARGEST_ANALYSED
                                             ? compare_with_memory(region, &site->window)
                                             : jp_entry_compare(region, &site->window);
    if (jp_entry_order(&entry->began, site->first) == JP_BEFORE) {
        /* A perf map's code is read with its entry, by when other code may have taken its place. */
        bool knows_code = entry->is_from_jitdump || entry->began.latest <= site->first.time;
        if (knows_code && comparison == JP_CODE_REPLACED)
            return JP_NO_MATCH;
        site->naming = JP_NAMED_BY_ORDER;
        site->name_hash = entry->name_hash;
        return JP_MATCH;
    }
    if (site->naming == JP_UNNAMED) {
        if (comparison != JP_CODE_SAME)
            return JP_NO_MATCH;
        site->naming = JP_NAMED_BY_CODE;
        site->name_hash = entry->name_hash;
        return JP_MATCH;
    }
    bool conflicts = jp_entry_order(&entry->began, site->last) == JP_AFTER
                         ? site->naming == JP_NAMED_BY_CODE && comparison == JP_CODE_SAME
                         : comparison != JP_CODE_REPLACED;
    if (!conflicts || entry->name_hash == site->name_hash || site->naming == JP_AMBIGUOUS)
        return JP_NO_MATCH;
    site->naming = JP_AMBIGUOUS;
    return JP_CONFLICT;
}

/* The entry that surely held the address at that moment, of those read since the sample. */
static const jp_region *find_in_updates(jp_code_window window, jp_moment moment) {
    jp_unknown_site site = {.window = window, .first = moment, .last = moment};
    /* If the handler was preempted, its entry may be older than the updates. */
    const jp_region *region = jp_announced_find(window.address);
    const jp_region *found =
        region && jp_announced_match(&site, region) == JP_MATCH ? region : NULL;
    for (size_t i = 0; (region = jp_announced_recent_entry(i)); i++)
        if (jp_announced_match(&site, region) == JP_MATCH)
            found = region;
    return site.naming == JP_NAMED_BY_ORDER ? found : NULL;
}

static bool held_at(const jp_region *region, jp_moment moment) {
    const jp_entry *entry = jp_entry_of(region);
    return region->layer != JP_LAYER_ARENAS &&
           (!entry->has_ended || jp_entry_order(&entry->ended, moment) == JP_AFTER);
}

static bool rules_agree(const jp_region *a, const jp_region *b, uintptr_t address) {
    const jp_dialect *dialect = jp_entry_of(a)->dialect;
    if (a->source == JP_FROM_RUNTIME && b->source == JP_FROM_RUNTIME)
        return dialect == jp_entry_of(b)->dialect && dialect->rules_agree(a, b, address);
    if (a->source != JP_FROM_ROWS || b->source != JP_FROM_ROWS)
        return false;
    jp_rule rules[] = {jp_region_find_rule(a, address, true, NULL),
                       jp_region_find_rule(b, address, true, NULL)};
    return memcmp(&rules[0], &rules[1], sizeof *rules) == 0;
}

static jp_frame resolve_frame(const jp_frame *frame, const jp_evidence *evidence) {
    bool is_announced = jp_frame_is_announced(frame);
    if (is_announced && held_at(frame->region, evidence->moment))
        return *frame;
    uintptr_t address = is_announced ? frame->region->start + frame->offset : frame->code;
    struct jp_unknown_frame seen = jp_evidence_at(evidence, address);
    const jp_region *walked_as = is_announced ? frame->region : seen.walked_as;
    const jp_region *region = find_in_updates(seen.window, evidence->moment);
    if (!region)
        return jp_unknown_code_frame(address);
    bool has_callers = walked_as && rules_agree(walked_as, region, address);
    return (jp_frame){.region = region,
                      .offset = (uint32_t)(address - region->start),
                      .kind = has_callers ? JP_FRAME_REGION : JP_FRAME_NAMED_LATE};
}

static bool has_entry(const jp_frame *frame) {
    return jp_frame_is_announced(frame) || frame->kind == JP_FRAME_NAMED_LATE;
}

/* A builtin takes the state of the function that called it. */
static bool is_interpreting(const jp_sample *sample) {
    for (size_t i = sample->count; i-- > 0 && has_entry(&sample->frames[i]);)
        if (!sample->frames[i].region->annotations->is_plumbing)
            return jp_entry_of(sample->frames[i].region)->is_interpreted;
    return false;
}

void jp_review_sample(jp_sample *sample) {
    const jp_evidence *evidence = jp_evidence_of(sample);
    for (jp_frame *frame = sample->frames; frame < sample->frames + sample->count; frame++) {
        if (jp_frame_is_announced(frame) || jp_frame_is_unknown_code(frame))
            *frame = resolve_frame(frame, evidence);
        if (!has_entry(frame))
            continue;
        jp_entry *entry = jp_entry_of(frame->region);
        if (evidence->moment.time > entry->last_sampled.time)
            entry->last_sampled = evidence->moment;
        /* A call that was deoptimized goes on there, so a function is missing. */
        if (entry->is_shared_interpreter && jp_announced_names_interpreted_calls())
            *frame = (jp_frame){.offset = JP_GAP_GUEST_FRAMES, .kind = JP_FRAME_GAP};
    }
    if (!sample->state && is_interpreting(sample))
        sample->state = JITPROF_STATE_INTERPRETER;
}
