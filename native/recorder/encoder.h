/* Turns the sampler's messages into records. It starts zeroed, but for its first two fields. Not
 * for handlers. */
#ifndef JP_RECORDER_ENCODER_H
#define JP_RECORDER_ENCODER_H

#include "base/buffer.h"
#include "base/hash_table.h"
#include "os/mapping_names.h"
#include "recorder/unknown_sites.h"
#include "sampling/sampler.h"

/* 128 MB of a file. Later stacks that are new all count as one. */
#ifndef JP_MOST_NODES
#define JP_MOST_NODES 8000000
#endif

typedef struct {
    uint64_t start_ns, period_ns;
    jp_buffer out;           /* finished records; the caller takes them and sets the size to 0 */
    jp_table nodes, defined; /* what has been written: stacks, and the ids of all else */
    jp_table late_leaves;    /* those numbered once `nodes` takes no more */
    bool is_full;            /* its owner sets it, and new stacks then count as one */
    uint32_t node_count, leaf_count, overflow_node;
    jp_buffer new_nodes, new_leaves, new_samples; /* since the last flush */
    jp_mapping_names mappings;
    jp_table mapping_numbers; /* by the hash of the name */
    jp_unknown_sites unknown_sites;

    /* The last sample's stack, whose outer part the next one mostly shares. Comparing with it is
     * far cheaper than a table that has left the processor's caches. */
    struct jp_last_node {
        uint64_t code, place;
        uint32_t node;
    } last[128];

    /* A cache, from an address in a library to the offset at which its function starts. */
    struct jp_known_start {
        uintptr_t address;
        uint32_t offset;
    } function_starts[4096];
} jp_encoder;

/* A jp_ring_reader, whose context is the encoder. */
void jp_encoder_read(void *encoder, uint32_t tag, const void *message, size_t size);

/* The two halves of reading a sample: interning its stack, which never gives 0, and counting it.
 * `time` is where its periods end. */
uint32_t jp_encoder_node_of(jp_encoder *encoder, const jp_sample *sample);
void jp_encoder_add(jp_encoder *encoder, uint32_t thread, uint32_t node, uint64_t time,
                    uint32_t periods);

/* The node of a stack that is nothing but this gap. */
uint32_t jp_encoder_gap_node(jp_encoder *encoder, enum jp_gap gap);

/* A number for the place where a function is written, and whether generated code of that place has
 * been sampled. */
uint64_t jp_encoder_place(const char *file, int32_t first_line);
bool jp_encoder_has_place(const jp_encoder *encoder, uint64_t place);

/* Names the unknown code of the samples read so far, where the updates allow it. */
void jp_encoder_name_late(jp_encoder *encoder, const jp_code_updates *updates);

/* Puts the nodes and samples read so far into `out`. False if memory has run out. */
bool jp_encoder_flush(jp_encoder *encoder);

void jp_encoder_free(jp_encoder *encoder);

/* Adds an info record to any buffer. */
void jp_info_record_add(jp_buffer *out, const char *key, const char *value);

#endif
