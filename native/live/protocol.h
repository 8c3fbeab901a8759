/* The control channel's thread, and its verbs. docs/live.md describes the protocol. */
#ifndef JP_LIVE_CONTROL_H
#define JP_LIVE_CONTROL_H

#include <stdint.h>

enum { JP_CONTROL_MARK = 0x3163706a /* "jpc1" */ };

enum jp_verb {
    JP_OPEN_TAP = 1, /* with options and a rate */
    JP_READ_TAP,     /* from an offset, before which the client has everything */
    JP_STOP_TAP,     /* what it has kept can still be read */
    JP_CLOSE_TAP,
    JP_ASK_SECTIONS,
    JP_READ_SECTIONS,
};

enum jp_status {
    JP_DONE,
    JP_NOT_UNDERSTOOD,
    JP_OTHER_USER,
    JP_NO_SUCH_TAP,
    JP_TOO_MANY_TAPS,
    JP_FAILED, /* the bytes are the cause */
    JP_TRACKS_NO_MEMORY,
};

typedef struct {
    uint32_t mark, verb;
    uint32_t id; /* of a tap, or of a question to the sections */
    uint32_t options, rate, unused;
    uint64_t offset;
} jp_request;

/* Bytes follow it. */
typedef struct {
    uint32_t mark, status, id;
    uint32_t is_last; /* no more bytes will come after these */
    uint64_t size;
} jp_reply;

/* Taps stay open meanwhile, and clients try again. */
void jp_control_suspend(void);
void jp_control_bring_back(void);

#endif
