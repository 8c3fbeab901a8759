/* Turns the sampler's messages into records. It starts zeroed, but for its first three fields. */
#ifndef JP_ENCODER_H
#define JP_ENCODER_H

#include "buffer.h"
#include "table.h"

typedef struct {
    uint64_t start_ns, period_ns;
    bool is_polled;
    jp_buffer out; /* finished records; the caller takes them and sets the size to 0 */
    jp_table nodes, defined;
    uint32_t node_count;
    jp_buffer new_nodes, new_samples;

    /* The last sample's stack, whose outer part the next one mostly shares. Comparing with it is
     * far cheaper than a table that has left the processor's caches. */
    struct jp_last_node {
        uint64_t code, place;
        uint32_t node;
    } last[128];
} jp_encoder;

/* A jp_ring_reader, whose context is the encoder. */
void jp_encoder_read(void *encoder, uint32_t tag, const void *message, size_t size);

/* Puts the nodes and samples read so far into `out`. False if memory has run out. */
bool jp_encoder_flush(jp_encoder *encoder);

void jp_encoder_free(jp_encoder *encoder);

#endif
