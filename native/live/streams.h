/* A stream is a client's recording. It lasts for as long as the client keeps reading it, so one
 * that stalls or vanishes leaves nothing running. Nothing here is for handlers. */
#ifndef JP_LIVE_STREAMS_H
#define JP_LIVE_STREAMS_H

#include "base/buffer.h"
#include "live/protocol.h"

/* Sets the record that every present and future stream gets under this key, such as a thread's
 * name. A size of 0 removes it. Any thread may call this. */
JP_EXPORT void jp_streams_set_record(uint64_t key, uint16_t tag, const uint8_t *payload,
                                     size_t size);

/* Private from here on: Python does not see the rest. It is for the server's thread, or for whoever
 * has ended that. */

/* Does what a request with one of the four verbs for streams asks, and renews that stream's lease.
 * It fills in the reply's id and `is_last`, and adds its bytes. */
enum jp_status jp_streams_execute(const jp_request *request, jp_reply *reply, jp_buffer *bytes);

bool jp_streams_are_open(void);

/* Closes all of them, or only those whose lease has run out. */
void jp_streams_close_all(bool only_expired);

#endif
