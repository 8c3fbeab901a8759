/* One sink's sums of sampled blocks, by stack and heap. For the worker. */
#ifndef JP_RECORDER_ALLOC_TOTALS_H
#define JP_RECORDER_ALLOC_TOTALS_H

#include "heap/heap.h"
#include "recorder/encoder.h"

typedef struct jp_ledger jp_ledger;

/* It ignores the blocks from before this call. NULL when out of memory. */
jp_ledger *jp_ledger_new(jp_encoder *encoder, bool obeys_pauses);
void jp_ledger_free(jp_ledger *ledger);

/* A stack comes before its event. The second returns false when out of memory. */
void jp_ledger_read_stack(jp_ledger *ledger, const jp_sample *stack);
bool jp_ledger_apply(jp_ledger *ledger, jp_heap_events events);

/* Nothing changes it any more. */
void jp_ledger_close(jp_ledger *ledger);

enum jp_ledger_rows {
    JP_NEWS,    /* the rows that have changed by much, and no record if nothing has changed */
    JP_CHANGES, /* for the last record */
    JP_ALL_ROWS /* for another sink: this one's next record is as it would have been */
};

/* Adds a memory record to `out`. Flush the encoder first, for the nodes. */
void jp_ledger_write(jp_ledger *ledger, enum jp_ledger_rows which, jp_buffer *out);

#endif
