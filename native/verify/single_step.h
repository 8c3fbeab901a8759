/* Stopping the calling thread before each of its instructions, without the program noticing. */
#ifndef JP_VERIFY_SINGLE_STEP_H
#define JP_VERIFY_SINGLE_STEP_H

#include "arch/registers.h"

/* Runs in a signal handler, perhaps twice for one instruction. False ends the stepping. */
typedef bool (*jp_step_observer)(const jp_registers *registers, void *data);

/* Not for handlers. Fails if this thread is being stepped already. The thread's signal handlers,
 * and the threads and processes that it starts, are not stepped. */
bool jp_stepping_start(jp_step_observer observe, void *data);

/* Not for handlers. False if stepping ended before the observer asked for that. */
bool jp_stepping_stop(void);

#endif
