/* Perf maps and jitdumps are Linux's. */
#include "runtimes/perf_files/perf_files.h"

#include "api/binding.h"

void jp_announced_follow(void) {
}

void jp_announced_catch_up(bool looks_for_jitdumps) {
    (void)looks_for_jitdumps;
}

void jp_announced_flush_writers(void) {
}

void jp_announced_add_writer(void) {
}

void jp_announced_remove_writer(void) {
}

bool jp_evidence_gather(jp_frame *frames, size_t count, jp_memory *memory, jp_evidence *evidence) {
    (void)frames, (void)count, (void)memory, (void)evidence;
    return false;
}

const jp_announced_news *jp_announced_take_news(void) {
    static jp_announced_news none;
    return &none;
}

void jp_announced_drop_news(void) {
}

bool jp_announced_finish(void) {
    return false;
}

enum jp_match jp_announced_match(jp_unknown_site *site, const jp_region *entry) {
    (void)site, (void)entry;
    return JP_NO_MATCH;
}

void jp_announced_review(jp_sample *sample) {
    (void)sample;
}

void jp_announced_expect_change(void) {
}
