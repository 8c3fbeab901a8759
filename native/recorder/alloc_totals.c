#include "recorder/alloc_totals.h"

#include <math.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/records.h"
#include "heap/peak.h"
#include "os/os.h"

enum {
    MOST_ROWS = 1 << 19,
    KNOWN_STACKS = 2 * JP_HEAP_OLDEST_STACK,
    /* Smaller changes wait, or a line that churns would be written at every flush.
     */
    LARGE_IS_ONE_PART_IN = 64,
};

/* A sample that stands for w in place of its own v adds w * (w - v) to the variance. */
typedef struct {
    uint64_t bytes;
    double variance;
} estimate;

typedef struct {
    estimate allocated, live, at_peak;
} sums;

typedef struct {
    uint32_t node, heap;
    double blocks, blocks_variance;
    sums now;
    uint64_t written_allocated, written_live, written_at_peak;
    uint64_t peak_number; /* if there has been a peak since, `live` is what it had then */
} row;

typedef struct {
    uint64_t serial;
    uint32_t node;
    uint32_t row;          /* 0 until a block has had this stack */
    enum jp_heap raw_heap; /* whose its raw blocks are */
} known_stack;

struct jp_alloc_totals {
    jp_encoder *encoder;
    bool obeys_pauses, has_changed;
    uint64_t first_serial; /* of the stacks that count here */
    uint64_t generation;   /* the heap's at the start; the totals are frozen once it has risen */
    uint64_t live, peak_number, peak_bytes, peak_time;
    jp_peak peak;
    jp_buffer rows;
    jp_table row_numbers;  /* by node and heap, from 1 */
    jp_buffer row_of_slot; /* a uint32_t each, which is 0 for a block that does not count here */
    known_stack stacks[KNOWN_STACKS];
};

/* For each heap, an address in the library that takes its blocks from the raw allocator, or 0. They
 * order nothing. */
static _Atomic uintptr_t raw_callers[JP_HEAP_COUNT];

void jp_alloc_totals_claim_raw(enum jp_heap heap, uintptr_t address) {
    atomic_store(&raw_callers[heap], address);
}

jp_alloc_totals *jp_alloc_totals_new(jp_encoder *encoder, bool obeys_pauses) {
    jp_alloc_totals *totals = jp_pages_map(sizeof *totals);
    if (!totals)
        return NULL;
    totals->encoder = encoder;
    totals->obeys_pauses = obeys_pauses;
    totals->has_changed = true;
    totals->first_serial = jp_heap_forget_stacks();
    totals->generation = jp_heap_generation();
    return totals;
}

void jp_alloc_totals_free(jp_alloc_totals *totals) {
    if (!totals)
        return;
    jp_buffer_free(&totals->rows);
    jp_buffer_free(&totals->row_of_slot);
    jp_table_free(&totals->row_numbers);
    jp_pages_unmap(totals, sizeof *totals);
}

static bool is_current(const jp_alloc_totals *totals) {
    return totals->generation == jp_heap_generation();
}

/* The heap whose library is among those that the innermost of the program's code called. */
static enum jp_heap raw_heap_of(const jp_sample *stack) {
    for (const jp_frame *frame = stack->frames + stack->count; frame-- > stack->frames;) {
        if (frame->kind != JP_FRAME_REGION || frame->region->annotations)
            break;
        for (enum jp_heap heap = 0; heap < JP_HEAP_COUNT; heap++) {
            uintptr_t address = atomic_load(&raw_callers[heap]);
            if (frame->region->start <= address && address < frame->region->end)
                return heap;
        }
    }
    return JP_HEAP_PYTHON;
}

static bool counts(const jp_alloc_totals *totals, uint64_t serial, bool is_in_pause) {
    return serial >= totals->first_serial && !(is_in_pause && totals->obeys_pauses);
}

void jp_alloc_totals_read_stack(jp_alloc_totals *totals, const jp_sample *stack) {
    if (stack->serial >= totals->first_serial && is_current(totals))
        totals->stacks[stack->serial % KNOWN_STACKS] = (known_stack){
            stack->serial, jp_encoder_node_of(totals->encoder, stack), 0, raw_heap_of(stack)};
}

static size_t row_count(const jp_alloc_totals *totals) {
    return totals->rows.size / sizeof(row);
}

static row *row_at(jp_alloc_totals *totals, size_t number) {
    row *found = (row *)totals->rows.bytes + number - 1;
    if (found->peak_number != totals->peak_number)
        found->now.at_peak = found->now.live;
    found->peak_number = totals->peak_number;
    return found;
}

/* 0 when out of memory. */
static uint32_t intern_row(jp_alloc_totals *totals, known_stack stack, uint32_t heap) {
    if (heap == JP_HEAP_RAW)
        heap = stack.raw_heap;
    if (row_count(totals) >= MOST_ROWS && !jp_table_find(&totals->row_numbers, stack.node, heap))
        stack.node = jp_encoder_gap_node(totals->encoder, JP_GAP_OVERFLOW);
    uint32_t fresh = (uint32_t)row_count(totals) + 1;
    uint32_t number = jp_table_intern(&totals->row_numbers, stack.node, heap, fresh);
    if (number == fresh)
        jp_buffer_add(&totals->rows, &(row){.node = stack.node, .heap = heap}, sizeof(row));
    return totals->rows.failed || totals->row_numbers.count != row_count(totals) ? 0 : number;
}

static uint32_t row_for(jp_alloc_totals *totals, const jp_heap_event *event) {
    known_stack *stack = &totals->stacks[event->serial % KNOWN_STACKS];
    if (stack->serial != event->serial) {
        known_stack lost = {.node = jp_encoder_gap_node(totals->encoder, JP_GAP_NOT_SEEN),
                            .raw_heap = JP_HEAP_PYTHON};
        return intern_row(totals, lost, event->heap);
    }
    if (!stack->row)
        stack->row = intern_row(totals, *stack, event->heap);
    return stack->row;
}

/* NULL when out of memory. */
static uint32_t *row_of_slot(jp_alloc_totals *totals, uint32_t slot) {
    jp_buffer *numbers = &totals->row_of_slot;
    while (numbers->size <= slot * sizeof(uint32_t) && !numbers->failed)
        jp_buffer_add_number(numbers, 0, sizeof(uint32_t));
    return numbers->failed ? NULL : (uint32_t *)numbers->bytes + slot;
}

static estimate estimate_of(const jp_heap_event *event) {
    return (estimate){event->weight, (double)event->weight * (double)(event->weight - event->size)};
}

static void add_to(estimate *sum, estimate part) {
    sum->bytes += part.bytes;
    sum->variance += part.variance;
}

static void take_from(estimate *sum, estimate part) {
    sum->bytes -= part.bytes;
    sum->variance = sum->bytes ? sum->variance - part.variance : 0;
}

static void count_blocks(row *owner, const jp_heap_event *event, int sign) {
    double blocks = (double)event->weight / (double)event->size;
    owner->blocks += sign * blocks;
    owner->blocks_variance += sign * blocks * (blocks - 1);
}

static bool add_block(jp_alloc_totals *totals, const jp_heap_event *event, uint32_t *number) {
    if (!(*number = row_for(totals, event)))
        return false;
    row *owner = row_at(totals, *number);
    count_blocks(owner, event, 1);
    add_to(&owner->now.allocated, estimate_of(event));
    add_to(&owner->now.live, estimate_of(event));
    totals->live += event->weight;
    totals->has_changed = true;
    if (jp_peak_add(&totals->peak, event->size, event->weight)) {
        totals->peak_number++;
        totals->peak_bytes = totals->live;
        totals->peak_time = event->time;
    }
    return true;
}

/* A realloc's new block counts whole, so the bytes that moved into it no longer count here. That
 * leaves its growth as allocated, and only what it cut off as freed. */
static void take_back_moved(row *owner, const jp_heap_event *event) {
    estimate moved = estimate_of(event);
    if (event->moved_bytes < event->size) {
        double left = 1 - (double)event->moved_bytes / (double)event->size;
        moved.bytes -= (uint64_t)(left * (double)moved.bytes);
        moved.variance *= 1 - left * left;
    }
    take_from(&owner->now.allocated, moved);
    count_blocks(owner, event, -1);
}

static void remove_block(jp_alloc_totals *totals, const jp_heap_event *event, uint32_t *number) {
    row *owner = row_at(totals, *number);
    *number = 0;
    take_from(&owner->now.live, estimate_of(event));
    if (event->moved_bytes && !(event->is_in_pause && totals->obeys_pauses))
        take_back_moved(owner, event);
    totals->live -= event->weight;
    totals->has_changed = true;
    jp_peak_remove(&totals->peak, event->size, event->weight);
}

bool jp_alloc_totals_apply(jp_alloc_totals *totals, jp_heap_events events) {
    for (size_t i = 0; i < events.count && is_current(totals); i++) {
        const jp_heap_event *event = &events.first[i];
        uint32_t *number = row_of_slot(totals, event->slot);
        if (!number)
            return false;
        if (!event->serial && *number)
            remove_block(totals, event, number);
        else if (counts(totals, event->serial, event->is_in_pause) &&
                 !add_block(totals, event, number))
            return false;
    }
    return true;
}

static bool is_due(const row *each, const sums *now, enum jp_rows_to_write which) {
    uint64_t written = each->written_allocated;
    uint64_t slack = which == JP_LARGE_CHANGES ? written / LARGE_IS_ONE_PART_IN : 0;
    return which == JP_ALL_ROWS || now->live.bytes != each->written_live ||
           now->at_peak.bytes != each->written_at_peak || now->allocated.bytes > written + slack ||
           now->allocated.bytes < written - slack;
}

static uint64_t rounded(double value) {
    return (uint64_t)(fmax(0, value) + 0.5);
}

static uint64_t standard_error(double variance) {
    return rounded(sqrt(fmax(0, variance)));
}

static void write_row(const row *each, const sums *now, jp_buffer *out, jp_buffer *errors) {
    uint64_t fields[] = {(uint64_t)each->heap << 32 | each->node, now->allocated.bytes,
                         rounded(each->blocks), now->live.bytes, now->at_peak.bytes};
    jp_buffer_add(out, fields, sizeof fields);
    uint64_t their_errors[] = {
        standard_error(now->allocated.variance), standard_error(each->blocks_variance),
        standard_error(now->live.variance), standard_error(now->at_peak.variance)};
    jp_buffer_add(errors, their_errors, sizeof their_errors);
}

void jp_alloc_totals_write(jp_alloc_totals *totals, enum jp_rows_to_write which, jp_buffer *out) {
    if (which == JP_LARGE_CHANGES && !totals->has_changed)
        return;
    uint64_t start = totals->encoder->start_ns, time = jp_os_monotonic_ns();
    /* A report must not show more at the end than at the peak. */
    bool is_peak = which != JP_LARGE_CHANGES && totals->live > totals->peak_bytes;
    uint64_t peak_time = is_peak ? time : totals->peak_time;
    size_t begun = jp_record_begin(out, JP_TAG_MEMORY);
    jp_buffer_add_number(out, time - start, 8);
    jp_buffer_add_number(out, totals->live, 8);
    jp_buffer_add_number(out, peak_time > start ? peak_time - start : 0, 8);
    size_t count_at = out->size;
    uint32_t count = 0;
    jp_buffer errors = {0};
    jp_buffer_add_number(out, 0, sizeof count);
    for (size_t number = 1; number <= row_count(totals); number++) {
        row *each = row_at(totals, number);
        sums now = each->now;
        now.at_peak = is_peak ? now.live : now.at_peak;
        if (!is_due(each, &now, which))
            continue;
        write_row(each, &now, out, &errors);
        count++;
        if (which == JP_ALL_ROWS)
            continue;
        each->written_allocated = now.allocated.bytes;
        each->written_live = now.live.bytes;
        each->written_at_peak = now.at_peak.bytes;
    }
    out->failed |= errors.failed;
    jp_buffer_add(out, errors.bytes, errors.size);
    jp_buffer_free(&errors);
    if (!out->failed)
        jp_put_u32(out->bytes + count_at, count);
    jp_record_end(out, begun);
    totals->has_changed &= which == JP_ALL_ROWS;
}
