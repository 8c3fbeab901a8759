/* How requests reach this process, from its own user alone. A connection carries one request and
 * one reply. Each platform implements this header; all but the last two are for the server's
 * thread. */
#ifndef JP_LIVE_CHANNEL_H
#define JP_LIVE_CHANNEL_H

#include "base/buffer.h"
#include "live/protocol.h"

/* `request` is NULL if the client is another user's. */
typedef void (*jp_answer)(const jp_request *request, jp_buffer *reply);

/* Returns 0, an errno value or a refusal. */
int jp_channel_open(void);

/* Removes the addresses that this user's dead processes have left. */
void jp_channel_remove_stale(void);

/* Waits for clients, but no longer than `timeout_ns` unless that is 0, and does what it can for
 * them without blocking. False once it has been interrupted. */
bool jp_channel_serve(jp_answer answer, uint64_t timeout_ns);

/* It leaves the address in place, for the next open. */
void jp_channel_close(void);

/* The first makes jp_channel_serve return false. The second removes the address. */
void jp_channel_interrupt(void);
void jp_channel_remove(void);

#endif
