/* Samples that wait for jitprof_poll. Not for handlers. */
#ifndef JP_RECORDER_POLLING_H
#define JP_RECORDER_POLLING_H

#include "recorder/encoder.h"

/* Calls back for each stack that waits, unless `callback` is NULL, and drops them all. Returns
 * their number of samples. */
uint64_t jp_polling_take(jitprof_stack_callback callback, void *data);

/* For the worker. Samples of one thread are added up if they have the same node in `encoder`. */
void jp_polling_add(const jp_encoder *encoder, const jp_sample *sample, uint32_t node);

#endif
