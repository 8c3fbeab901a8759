/* Turns an interrupted thread into a sample, and keeps it until the worker drains it. */
#ifndef JP_SAMPLING_SAMPLER_H
#define JP_SAMPLING_SAMPLER_H

#include "sampling/launch.h"

/* No later sample is of the calling thread. */
JP_EXPORT void jp_sampler_exclude_thread(void);

/* Private from here on: Python does not see the rest. */

/* What the sampler remembers of a thread. */
typedef struct {
    uint32_t id;
    jp_stack stack;
    const jp_guest_thread *guest; /* or NULL */
    const jp_pool_task *task;     /* or NULL */
    uint64_t throttled_until;     /* monotonic ns; until then its periods go to a later sample */
    uint64_t last_cost;           /* of taking a sample, in ns */
    uint32_t periods_owed;        /* to the next sample */
    bool is_excluded;
    /* Set while it takes a sample that stands for a call that has just returned. */
    struct {
        uintptr_t from, sp; /* the function, and the stack pointer of its caller */
    } returned;
    jp_vector_registers vectors; /* set while its handler takes a sample */
    /* Where it left its own stack, while it records an allocation on one of ours; or NULL. Storing
     * it publishes those registers to the thread's own handler. */
    const jp_registers *_Atomic left_stack_at;
} jp_thread;

/* The calling thread's, which lasts as long as it does. On Linux this is handler-safe. */
jp_thread *jp_thread_current(void);

/* Call it before setting a thread-local that samples read, so that another thread can find that. */
static inline void jp_thread_publish(void) {
#ifdef JP_SUSPENDS
    jp_thread_current();
#endif
}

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

/* The message tagged JP_TAG_SAMPLES. Any other is the payload of a record: a sample's registers,
 * or a definition of code. */
typedef struct {
    uint64_t time;         /* monotonic ns */
    uint64_t serial;       /* 0 unless this is the stack of a sampled allocation */
    uintptr_t lock_holder; /* as in jp_guest_stack */
    uint32_t thread, periods, count;
    jitprof_state state;
    bool is_in_pause;
    bool has_evidence; /* a jp_evidence follows the frames */
    jp_frame frames[]; /* root first */
} jp_sample;

/* Records that `thread` spent `periods` sampling periods where it stands. Handler-safe. */
JP_EXPORT void jp_sampler_take(jp_thread *thread, const jp_registers *registers, uint32_t periods);

/* Nothing below is for handlers. */

/* It runs inside the registry, on a stack of ours. The walk has no frames beyond its first gap. */
typedef void (*jp_walk_reader)(void *context, const jp_walk *walk);

/* Records this thread's stack from `callers_sp` up, if there is room, under an allocation's serial.
 * Then it gives the native frames to `reader`, unless there are thousands. False if the allocation
 * is not to be counted. */
bool jp_sampler_take_allocation(uint64_t serial, uintptr_t callers_sp, jp_walk_reader reader,
                                void *context);

/* Gives `reader` the messages for one sample of this thread from `callers_sp` up, whether or not
 * anything is recording. `reader` runs inside the registry. False when out of memory. */
bool jp_sampler_snapshot(uintptr_t callers_sp, jp_ring_reader reader, void *context);

/* In a pause no samples are taken, unless the second has asked for them. Then they are marked. */
void jp_sampler_pause(bool is_paused);
void jp_sampler_sample_in_pauses(bool samples);
bool jp_sampler_is_paused(void);

/* For the worker */

/* Opening fails only for want of memory. Closing waits for handlers, and drops what is left.
 */
bool jp_sampler_open(void);
void jp_sampler_close(void);

/* Maps as many slots as this many threads' handlers have been found to need. */
void jp_sampler_add_slots(size_t thread_count);

/* Samples that are taken after it returns bring their definitions again. */
void jp_sampler_forget_definitions(void);

void jp_sampler_drain(jp_ring_reader reader, void *context);

/* Counts since the open: of samples that found no room, and of those whose time was added to their
 * thread's next sample. */
uint64_t jp_sampler_lost(void);
uint64_t jp_sampler_throttled(void);

#endif
