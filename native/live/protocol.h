/* The control channel's requests and replies. Python's constants are generated from this file.
 *
 * A stream is a recording that the process keeps in memory for one client. */
#ifndef JP_LIVE_PROTOCOL_H
#define JP_LIVE_PROTOCOL_H

#include <stdint.h>

enum { JP_CONTROL_MARK = 0x3163706a /* "jpc1" */ };

enum jp_verb {
    JP_OPEN_STREAM = 1, /* with options and a rate */
    JP_READ_STREAM,     /* from an offset, before which the client has everything */
    JP_STOP_STREAM,     /* what it has recorded can still be read */
    JP_CLOSE_STREAM,
    JP_ASK_SECTIONS,
    JP_READ_SECTIONS,
};

/* The first two may be combined. A dump ends by itself, and takes no other option. */
enum jp_stream_option {
    JP_OPTION_WALL = 2,
    JP_OPTION_MEMORY = 8,
    JP_OPTION_THREAD_DUMP = 16, /* one stack of each thread */
    JP_OPTION_HEAP_DUMP = 32,   /* the live allocations; its rate is 0 */
};

enum jp_status {
    JP_DONE,
    JP_NOT_UNDERSTOOD,
    JP_OTHER_USER,
    JP_NO_SUCH_STREAM,
    JP_TOO_MANY_STREAMS,
    JP_FAILED, /* the bytes are the cause */
    JP_TRACKS_NO_MEMORY,
};

typedef struct {
    uint32_t mark, verb;
    uint32_t id; /* of a stream, or of a request to the sections */
    uint32_t options, rate, unused;
    uint64_t offset;
} jp_request;

/* `size` bytes follow it. */
typedef struct {
    uint32_t mark, status, id;
    uint32_t is_last; /* no more bytes will come after these */
    uint64_t size;
} jp_reply;

#endif
