/* One sink's sums of sampled blocks, by stack and heap. For the worker. */
#ifndef JP_RECORDER_ALLOC_TOTALS_H
#define JP_RECORDER_ALLOC_TOTALS_H

#include "heap/heap.h"
#include "recorder/encoder.h"

typedef struct jp_alloc_totals jp_alloc_totals;

/* It ignores the blocks from before this call, and is frozen once the heap has been closed. NULL
 * when out of memory, which the second accepts. */
jp_alloc_totals *jp_alloc_totals_new(jp_encoder *encoder, bool obeys_pauses);
void jp_alloc_totals_free(jp_alloc_totals *totals);

/* Give it each stack before its events. The second returns false when out of memory.
 */
void jp_alloc_totals_read_stack(jp_alloc_totals *totals, const jp_sample *stack);
bool jp_alloc_totals_apply(jp_alloc_totals *totals, jp_heap_events events);

/* Raw blocks that the library at this address asks for belong to `heap`. Any thread may call it. */
void jp_alloc_totals_claim_raw(enum jp_heap heap, uintptr_t address);

enum jp_rows_to_write {
    JP_LARGE_CHANGES, /* the rows that have changed by much, and no record if nothing has changed */
    JP_ALL_CHANGES,   /* for the last record */
    JP_ALL_ROWS       /* for another sink: this one's next record is as it would have been */
};

/* Adds a memory record to `out`. Flush the encoder first, for the nodes. */
void jp_alloc_totals_write(jp_alloc_totals *totals, enum jp_rows_to_write which, jp_buffer *out);

#endif
