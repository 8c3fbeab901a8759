/* A tap is a client's recording. It lasts for as long as the client keeps coming back for its
 * bytes, so one that stalls or vanishes leaves nothing running. For the server's thread, or for
 * whoever has ended it. */
#ifndef JP_LIVE_STREAMS_H
#define JP_LIVE_STREAMS_H

#include "base/buffer.h"
#include "live/protocol.h"

enum jp_status jp_taps_open(uint32_t options, uint32_t rate, uint32_t *id, jp_buffer *cause);
enum jp_status jp_taps_read(uint32_t id, uint64_t offset, jp_buffer *bytes, uint32_t *is_last);
enum jp_status jp_taps_stop(uint32_t id);
enum jp_status jp_taps_close(uint32_t id);

bool jp_taps_are_open(void);
void jp_taps_close_abandoned(void);
void jp_taps_close_all(void);

#endif
