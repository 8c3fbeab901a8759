/* Samples that wait for jitprof_poll. */
#ifndef JP_RECORDER_POLLING_H
#define JP_RECORDER_POLLING_H

#include "sampling/sampler.h"

/* Drops what an earlier recording left. */
void jp_polling_clear(void);

/* Samples of one thread with the same `stack_number` are added up. Number 0 has no frames. */
void jp_polling_keep(const jp_sample *sample, uint32_t stack_number, uint64_t period_ns);

#endif
