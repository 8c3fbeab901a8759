/* Frames of interpreted and virtual functions, which are placed among the native frames. */
#ifndef JP_UNWIND_GUEST_FRAMES_H
#define JP_UNWIND_GUEST_FRAMES_H

#include "unwind/unwind.h"

typedef struct {
    uint64_t code;    /* an id that the interpreter has defined, or a virtual function's */
    uintptr_t anchor; /* an address inside the native frame that runs this one */
    uint32_t offset;  /* for a virtual function, its line */
    bool is_function;
    bool is_gap;             /* the offset is its reason */
    bool names_native_frame; /* it only gives the native frame its name */
} jp_guest_frame;

typedef struct {
    jp_guest_frame *frames; /* leaf first */
    size_t capacity, count;
    enum jp_gap doubt; /* why some may be missing or wrong */
    jitprof_state state;
    uintptr_t lock_holder; /* the interpreter's name for the thread if it holds the GIL, or 0 */
} jp_guest_stack;

#endif
