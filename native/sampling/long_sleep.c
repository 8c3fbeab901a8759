#include "sampling/long_sleep.h"

#include <stdatomic.h>

#include "os/fork.h"
#include "os/own_threads.h"

enum { AWAKE, INTERRUPTED, ASLEEP };

static _Atomic int state;
JP_ZERO_ON_FORK(state);

void jp_long_sleep_interrupt(void) {
    if (atomic_load(&state) != INTERRUPTED && atomic_exchange(&state, INTERRUPTED) == ASLEEP)
        jp_own_wake(JP_WORKER);
}

bool jp_long_sleep_begin(void) {
    int expected = AWAKE;
    if (atomic_compare_exchange_strong(&state, &expected, ASLEEP))
        return true;
    atomic_store(&state, AWAKE);
    return false;
}

void jp_long_sleep_end(void) {
    int expected = ASLEEP;
    atomic_compare_exchange_strong(&state, &expected, AWAKE);
}
