/* Code that a runtime announces in a perf map or a jitdump. Not for handlers, nor between entering
 * the registry and leaving it. binding.h has more functions. */
#ifndef JP_PERF_FILES_PERF_FILES_H
#define JP_PERF_FILES_PERF_FILES_H

#include "runtimes/perf_files/evidence.h"

/* Reads what has been added to the files, for a few milliseconds at most. */
void jp_announced_follow(void);

/* The same for as long as it takes, within reason. Looking for new jitdumps is the slow part. */
void jp_announced_catch_up(bool looks_for_jitdumps);

/* The operations of jp_late_namer, which has their contracts. */
const jp_code_updates *jp_announced_take_news(void);
void jp_announced_review(jp_sample *sample);
enum jp_match jp_announced_match(jp_unknown_site *site, const jp_region *entry);
void jp_announced_drop_news(void);

#endif
