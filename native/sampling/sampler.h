/* Turns an interrupted thread into a sample, and keeps it until the recorder comes. */
#ifndef JP_SAMPLING_SAMPLER_H
#define JP_SAMPLING_SAMPLER_H

#include "sampling/launch.h"

/* What the sampler remembers of a thread. Its clock owns it, and sets the first four fields. */
typedef struct {
    uint32_t id;
    jp_stack stack;
    const jp_guest_thread *guest; /* either of these may be NULL */
    const jp_duty *duty;
    uint64_t rest_until; /* monotonic ns */
    uint64_t last_took;
    uint32_t periods_owed;
    bool is_left_out;
    /* Set while it takes a sample that stands for a call that has just returned. */
    struct {
        uintptr_t from, sp; /* the function, and the stack pointer of its caller */
    } returned;
    const jp_registers *_Atomic left_stack_at; /* while it samples a block, on a stack of ours */
} jp_thread;

enum jp_frame_kind {
    JP_FRAME_GAP,           /* the offset is a jp_gap; the code is 0, or unknown code's address */
    JP_FRAME_REGION,        /* alive for as long as the registry is held */
    JP_FRAME_NAMED_LATE,    /* a region too, but its native callers are missing or in doubt */
    JP_FRAME_UNLISTED,      /* a library that an earlier message defines */
    JP_FRAME_INTERPRETED,   /* code that an earlier message defines */
    JP_FRAME_FUNCTION,      /* a virtual function; the offset is its line */
    JP_FRAME_NAMED_BY_HOOK, /* generated code that a hook has named by an interned function */
    JP_FRAME_LAUNCH,        /* what follows is a pool's work; the offset counts its threads */
};

typedef struct {
    union {
        const jp_region *region;
        uint64_t code;
    };
    uint32_t offset;
    enum jp_frame_kind kind;
} jp_frame;

/* The message tagged JP_TAG_SAMPLES. Any other is the payload of a record that defines code. */
typedef struct {
    uint64_t time;         /* monotonic ns */
    uint64_t serial;       /* 0 unless this is the stack of a sampled block */
    uintptr_t lock_holder; /* as in jp_guest_stack */
    uint32_t thread, periods, count;
    jitprof_state state;
    bool is_in_pause;
    bool has_evidence; /* a jp_evidence follows the frames */
    jp_frame frames[]; /* root first */
} jp_sample;

/* Records that `thread` spent `periods` sampling periods where it stands. Handler-safe. */
JP_EXPORT void jp_sampler_take(jp_thread *thread, const jp_registers *registers, uint32_t periods);

/* It runs inside the registry, on a stack of ours. The walk has no frames beyond its first gap. */
typedef void (*jp_walk_reader)(void *context, const jp_walk *walk);

/* Records this thread's stack from `callers_sp` up, if there is room, as that of the block with
 * this serial, and then gives its native frames to `reader`, unless that is NULL. False if the
 * block is not to be counted. Not for handlers. */
bool jp_sampler_take_allocation(uint64_t serial, uintptr_t callers_sp, jp_walk_reader reader,
                                void *context);

/* Gives `reader` the messages for one sample of this thread from `callers_sp` up, whether or not
 * anything is recording. `reader` runs inside the registry. False when out of memory. Not for
 * handlers. */
bool jp_sampler_snapshot(uintptr_t callers_sp, jp_ring_reader reader, void *context);

/* The calling thread's. Not for handlers. */
jp_bookmark jp_sampler_bookmark(void);

/* In a pause no samples are taken, unless someone else is watching. Then they are marked. */
void jp_sampler_pause(bool is_paused);
void jp_sampler_watch(bool is_watched);
bool jp_sampler_is_paused(void);

/* The rest is for the recorder, in this order. Opening fails only for want of memory. */
bool jp_sampler_open(void);
void jp_sampler_add_lanes(size_t thread_count); /* as many as handlers have been found to need */
void jp_sampler_define_anew(void); /* samples taken after it returns bring their definitions */
void jp_sampler_drain(jp_ring_reader reader, void *context);
uint64_t jp_sampler_lost(void);
uint64_t jp_sampler_put_off(void);    /* samples that were left to the next, to slow the rate */
void jp_sampler_refuse_samples(void); /* returns once no handler is at work; drain after it */
void jp_sampler_close(void);

#endif
