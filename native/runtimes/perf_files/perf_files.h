/* Code that a runtime announces in a perf map or a jitdump. Not for handlers, nor between entering
 * the registry and leaving it. binding.h has more functions. */
#ifndef JP_PERF_FILES_PERF_FILES_H
#define JP_PERF_FILES_PERF_FILES_H

#include "runtimes/perf_files/evidence.h"

/* Reads what has been added to the files, for a few milliseconds at most. */
void jp_announced_follow(void);

/* The same for as long as it takes, within reason. Looking for new jitdumps is the slow part. */
void jp_announced_catch_up(bool looks_for_jitdumps);

/* Flushes the program's stdio streams for those files. Call it on one of the program's threads,
 * which has their descriptors. */
void jp_announced_flush_writers(void);

/* The rest is for the worker, which holds the registry. */

typedef struct {
    jp_buffer entries;   /* of jp_region pointers, in the order in which they were read */
    jp_buffer withdrawn; /* the ids of regions that have named samples of other code */
} jp_announced_news;

/* What has been read since the last call. Call it between taking the retired regions and draining
 * the samples. It lasts until those regions are freed. */
const jp_announced_news *jp_announced_take_news(void);

/* Call it before letting go of the registry. No news is kept until some is taken again. */
void jp_announced_drop_news(void);

/* Code runs before its announcement is read. So this gives a sample the names that held when it was
 * taken, or gaps where those are not known yet. Call it while the news lasts. */
void jp_announced_review(jp_sample *sample);

/* Reads the files to their ends, and says whether that leaves news to take. */
bool jp_announced_finish(void);

/* The samples of one piece of unknown code at one address. */
typedef struct {
    jp_code_window window;
    jp_moment first, last;
    enum { JP_UNNAMED, JP_NAMED_BY_CODE, JP_NAMED_BY_ORDER, JP_AMBIGUOUS } naming;
    uint64_t name_hash;
} jp_unknown_site;

enum jp_match {
    JP_NO_MATCH,
    JP_MATCH,    /* the entry names the samples, in place of any earlier one */
    JP_CONFLICT, /* it fits as well as the one that has named them */
};

/* Updates the site's naming. Give it the entries of the news, in order. */
enum jp_match jp_announced_match(jp_unknown_site *site, const jp_region *entry);

#endif
