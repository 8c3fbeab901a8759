/* Wall mode: the time that threads spend off the processor. Only the worker calls this. */
#ifndef JP_RECORDER_WAITS_H
#define JP_RECORDER_WAITS_H

#include "recorder/encoder.h"

typedef struct {
    jp_encoder *encoder;
    bool obeys_pauses;
    jp_buffer watches;  /* sorted by thread */
    uint64_t looked_at; /* 0 before the first round */
} jp_waits;

/* Accounts for every covered thread's time since the last call. Sleepers must be open. */
void jp_waits_account(jp_waits *waits);

/* The periods to add to a sample, for which its thread had work and no processor. */
uint32_t jp_waits_take_delay(jp_waits *waits, const jp_sample *sample, uint32_t node);

void jp_waits_stop(jp_waits *waits);

#endif
