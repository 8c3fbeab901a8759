/* Turns an interrupted thread into a sample, and keeps it until the recorder comes. */
#ifndef JP_SAMPLER_H
#define JP_SAMPLER_H

#include "interpreter.h"

/* What the sampler remembers of a thread. Its clock owns it, and sets `id` and `stack`. */
typedef struct {
    uint32_t id;
    jp_stack stack;
    uint64_t rest_until; /* monotonic ns */
    uint32_t periods_owed;
} jp_thread;

typedef struct {
    union {
        const jp_region *region; /* alive for as long as the registry is held */
        uint64_t code;           /* 0 for a gap */
    };
    uint32_t offset;
    bool is_region;
} jp_frame;

/* The message tagged JP_TAG_SAMPLES. Any other is the payload of a record that defines code. */
typedef struct {
    uint64_t time; /* monotonic ns */
    uint32_t thread, periods, count;
    jp_frame frames[]; /* root first */
} jp_sample;

/* Records that `thread` spent `periods` sampling periods where it stands. Handler-safe. */
JP_EXPORT void jp_sampler_take(jp_thread *thread, const jp_registers *registers, uint32_t periods);

/* The rest is for the recorder, in this order. Opening fails only for want of memory. */
bool jp_sampler_open(void);
void jp_sampler_drain(jp_ring_reader reader, void *context);
uint64_t jp_sampler_lost(void);
void jp_sampler_refuse_samples(void); /* returns once no handler is at work; drain after it */
void jp_sampler_close(void);

#endif
