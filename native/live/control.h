/* The server: the thread that answers the control channel. */
#ifndef JP_LIVE_CONTROL_H
#define JP_LIVE_CONTROL_H

/* Streams stay open meanwhile, and clients try again. */
void jp_control_suspend(void);
void jp_control_bring_back(void);

#endif
