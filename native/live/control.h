/* The server: the thread that answers the control channel. Nothing here is for handlers. */
#ifndef JP_LIVE_CONTROL_H
#define JP_LIVE_CONTROL_H

#include "base/platform.h"

/* Starts listening, unless it has. Returns 0, an errno value or a refusal. */
JP_EXPORT int jp_control_start(void);

/* Stops listening, and closes every stream. */
JP_EXPORT void jp_control_stop(void);

/* The first writes every recording out and ends the server and the worker, as before a fork or an
 * exit. Until the second nothing is sampled; streams stay open, and their clients try again. */
JP_EXPORT void jp_background_suspend(void);
JP_EXPORT void jp_background_resume(void);

#endif
