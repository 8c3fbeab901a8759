/* Wall mode: the time that threads spend off the processor. Only the worker calls this. */
#ifndef JP_RECORDER_WAITS_H
#define JP_RECORDER_WAITS_H

#include "recorder/encoder.h"

/* Set the first two fields, and zero the rest. */
typedef struct {
    jp_encoder *encoder;
    bool obeys_pauses;
    jp_buffer trackers; /* sorted by thread */
    uint64_t polled_at; /* 0 before the first round */
} jp_waits;

/* Accounts for every covered thread's time since the last call. Call it between jp_blocked_open and
 * jp_blocked_close. */
void jp_waits_account(jp_waits *waits);

/* The periods to add to a sample, for which its thread had work and no processor. */
uint32_t jp_waits_take_delay(jp_waits *waits, const jp_sample *sample, uint32_t node);

/* Writes the time that is left over, and forgets the threads. */
void jp_waits_stop(jp_waits *waits);

#endif
