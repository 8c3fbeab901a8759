/* One stack of each thread: a sample of one that runs, a look at one that sleeps. No signal is sent
 * on request, since it could cut a wait short. Only the worker calls this. */
#ifndef JP_RECORDER_THREAD_DUMP_H
#define JP_RECORDER_THREAD_DUMP_H

#include "recorder/encoder.h"

/* It starts zeroed. */
typedef struct {
    jp_encoder *encoder;
    jp_buffer missing; /* of thread ids */
} jp_roll_call;

/* Calls the threads that the clocks cover now. */
void jp_roll_call_begin(jp_roll_call *call, jp_encoder *encoder);

void jp_roll_call_read(jp_roll_call *call, const jp_sample *sample);

/* Sleepers must be open. */
void jp_roll_call_look(jp_roll_call *call);

bool jp_roll_call_is_complete(const jp_roll_call *call);

/* Those that have not answered get a gap for a stack. */
void jp_roll_call_end(jp_roll_call *call);

#endif
