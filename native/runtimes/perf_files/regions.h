/* The regions that the records of perf maps and jitdumps make. All of it needs JP_LOCK_ANNOUNCED,
 * and none of it is for handlers. */
#ifndef JP_PERF_FILES_REGIONS_H
#define JP_PERF_FILES_REGIONS_H

#include "runtimes/perf_files/code_record.h"
#include "runtimes/perf_files/entry.h"
#include "runtimes/perf_files/perf_files.h"

enum {
    JP_MOST_ANNOUNCED = 1 << 20,
    JP_LARGEST_ANNOUNCED = 1 << 30,
    JP_LARGEST_ANALYSED = 1 << 20, /* larger code has rules only from an unwind record */
};

/* Replaces whatever it overlaps. A timestamp of its own wins over `written`. */
void jp_announced_apply(const jp_code_record *record, jp_entry_time written);

/* If a runtime with a dialect keeps code in this executable mapping, its newest code is unwound
 * before it has a name. */
void jp_announced_note_mapping(uintptr_t start, uintptr_t end);

/* The entry that holds the address now, or NULL. */
jp_region *jp_announced_find(uintptr_t address);

/* Whether a runtime gives each function a copy of the interpreter's entry. */
bool jp_announced_names_interpreted_calls(void);

/* Whether there are updates that the worker has not taken. */
bool jp_announced_has_updates(void);

/* The entries of the updates that were last taken and of those since, in order; NULL after the
 * last. */
const jp_region *jp_announced_recent_entry(size_t index);

/* Gives a sample the names that held when it was taken. It has evidence, and the files have been
 * read since it was taken. It needs JP_LOCK_ANNOUNCED. */
void jp_review_sample(jp_sample *sample);

#endif
