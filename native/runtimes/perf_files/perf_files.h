/* Code that a runtime announces in a perf map or a jitdump. Not for handlers, nor between entering
 * the registry and leaving it. */
#ifndef JP_PERF_FILES_PERF_FILES_H
#define JP_PERF_FILES_PERF_FILES_H

#include "runtimes/perf_files/evidence.h"

/* While anything records, this reads the perf map and every jitdump now. Call it when a runtime has
 * opened one, or is about to close one that it has deleted. */
JP_EXPORT void jp_announced_expect_change(void);

/* Between these two, a runtime's deleted jitdump is read and freed even while nothing records. They
 * nest, and the jitdump is open throughout. */
JP_EXPORT void jp_announced_add_writer(void);
JP_EXPORT void jp_announced_remove_writer(void);

/* Private from here on: Python does not see the rest. */

/* Reads what has been added to the files, for a few milliseconds at most. */
void jp_announced_follow(void);

/* The same for as long as it takes, within reason. Looking for new jitdumps is the slow part. */
void jp_announced_catch_up(bool looks_for_jitdumps);

/* The operations of jp_late_namer, which has their contracts. */
const jp_code_updates *jp_announced_take_updates(void);
void jp_announced_review(jp_sample *sample);
enum jp_match jp_announced_match(jp_unknown_site *site, const jp_region *entry);
void jp_announced_drop_updates(void);

#endif
