#ifndef STEPPER_H
#define STEPPER_H

#include <stdint.h>

typedef struct {
    uint64_t steps, unregistered, incomplete, wrong;
    uintptr_t last_fault;
} stepper_counts;

extern stepper_counts stepper_result;

/* Only for the main thread. Unless the id is 0, each step is also a sample of that thread. */
void stepper_start(uint32_t record_as_thread);
void stepper_stop(void);

#endif
