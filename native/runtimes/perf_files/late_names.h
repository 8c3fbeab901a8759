/* Giving a sample the names that held when it was taken. Not for handlers. */
#ifndef JP_PERF_FILES_LATE_NAMES_H
#define JP_PERF_FILES_LATE_NAMES_H

#include "runtimes/perf_files/evidence.h"

/* The sample has evidence, and the files have been read since it was taken. It needs
 * JP_LOCK_ANNOUNCED. */
void jp_review_sample(jp_sample *sample);

#endif
