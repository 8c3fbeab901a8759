/* How the sampler and the worker reach the runtimes that announce their code somewhere, such as in
 * a file. Such a runtime registers its operations while the library loads. */
#ifndef JP_SAMPLING_CODE_SOURCE_H
#define JP_SAMPLING_CODE_SOURCE_H

#include "base/buffer.h"
#include "sampling/sampler.h"

/* None of these happens in a handler, or inside the registry. */
enum jp_source_event {
    JP_BEFORE_RECORDING, /* on the worker: register all the code that there is */
    JP_EACH_ROUND,       /* on the worker: register new code, for a few milliseconds at most */
    JP_BEFORE_SNAPSHOT,  /* on a thread of the program's, which is about to take its own stack */
    JP_BEFORE_STOP,      /* on a thread of the program's, which has the program's descriptors */
    JP_SOURCE_EVENT_COUNT,
};

typedef struct jp_code_source {
    void (*on[JP_SOURCE_EVENT_COUNT])(void); /* any may be NULL */
    struct jp_code_source *next;
} jp_code_source;

/* Call it from JP_AT_LOAD. It keeps `source`. */
void jp_code_source_add(jp_code_source *source);

void jp_code_sources_notify(enum jp_source_event event);

/* Late names
 *
 * Code may run before its announcement is read, or after other code has replaced it. So a sample of
 * such code carries evidence, by which it is matched to the right announcement later. */

typedef struct {
    uint64_t time;     /* monotonic ns */
    uint64_t map_size; /* how much had been announced, in a source that has no timestamps */
} jp_moment;

/* The machine code around an address of unknown code. */
typedef struct {
    uintptr_t address;
    uintptr_t start; /* of the bytes; 0 if there are none */
    uint8_t bytes[64];
} jp_code_window;

typedef struct {
    jp_moment moment;
    size_t count;
    struct jp_unknown_frame {
        jp_code_window window;
        const jp_region *walked_as; /* the entry whose code had been replaced, or NULL */
    } frames[4];                    /* the innermost */
} jp_evidence;

/* The sample's evidence, or NULL. */
static inline const jp_evidence *jp_evidence_of(const jp_sample *sample) {
    return sample->has_evidence ? (const jp_evidence *)(sample->frames + sample->count) : NULL;
}

/* What was noted about the unknown code at this address, which may be only the address. */
static inline struct jp_unknown_frame jp_evidence_at(const jp_evidence *evidence,
                                                     uintptr_t address) {
    for (size_t i = 0; i < evidence->count; i++)
        if (evidence->frames[i].window.address == address)
            return evidence->frames[i];
    return (struct jp_unknown_frame){.window.address = address};
}

typedef struct {
    jp_buffer entries;   /* of jp_region pointers, in the order in which they were read */
    jp_buffer withdrawn; /* the ids of regions that have named samples of other code */
} jp_code_updates;

/* The samples of one piece of unknown code at one address. */
typedef struct {
    jp_code_window window;
    jp_moment first, last;
    enum { JP_UNNAMED, JP_NAMED_BY_CODE, JP_NAMED_BY_ORDER, JP_AMBIGUOUS } naming;
    uint64_t name_hash;
} jp_unknown_site;

enum jp_match {
    JP_NO_MATCH,
    JP_MATCH,    /* the entry names the samples, in place of any earlier one */
    JP_CONFLICT, /* it fits as well as the one that has named them */
};

/* All but the first are for the worker, while it holds the registry. */
typedef struct {
    /* Turns frames whose code has been replaced into unknown code. `frames` is leaf first. False if
     * the sample needs no evidence. Handler-safe, inside the registry. */
    bool (*gather)(jp_frame *frames, size_t count, jp_memory *memory, jp_evidence *evidence);

    /* What has been read since the last call. Call it between taking the retired regions and
     * draining the samples. The result lasts until those regions are freed. */
    const jp_code_updates *(*take_updates)(void);

    /* Gives a sample that has evidence the names that held when it was taken, or gaps where those
     * are not known yet. Call it while the updates last. */
    void (*review)(jp_sample *sample);

    /* Updates the site's naming. Give it the entries of the updates, in order. */
    enum jp_match (*match)(jp_unknown_site *site, const jp_region *entry);

    /* Reads all that has been announced, and returns whether that leaves updates to take. */
    bool (*finish)(void);

    /* Call it before releasing the registry. No updates are kept until some are taken again. */
    void (*drop_updates)(void);
} jp_late_namer;

/* One source may set this, from JP_AT_LOAD. It is NULL otherwise. */
extern const jp_late_namer *jp_late_names;

#endif
