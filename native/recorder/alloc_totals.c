#include "recorder/alloc_totals.h"

#include <math.h>
#include <stdlib.h>

#include "api/binding.h"
#include "base/bytes.h"
#include "base/records.h"
#include "heap/peak.h"
#include "os/os.h"

enum {
    MOST_ROWS = 1 << 19,
    KNOWN_STACKS = 2 * JP_HEAP_OLDEST_STACK,
    /* Or a line that churns would be written four times a second, for hours. */
    NEWS_IS_ONE_PART_IN = 64,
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
    uint32_t row; /* 0 until a block has had this stack */
    bool is_in_numba;
} known_stack;

struct jp_ledger {
    jp_encoder *encoder;
    bool obeys_pauses, has_changed;
    uint64_t first_serial, live, peak_number, peak_bytes, peak_time;
    jp_peak peak;
    jp_buffer rows;
    jp_table row_numbers;  /* by node and heap, from 1 */
    jp_buffer row_of_slot; /* a uint32_t each, which is 0 for a block that does not count here */
    known_stack stacks[KNOWN_STACKS];
};

static _Atomic uintptr_t numba_runtime; /* orders nothing */

void jp_heap_locate_numba(uintptr_t address) {
    atomic_store(&numba_runtime, address);
}

jp_ledger *jp_ledger_new(jp_encoder *encoder, bool obeys_pauses) {
    jp_ledger *ledger = jp_pages_map(sizeof *ledger);
    if (!ledger)
        return NULL;
    ledger->encoder = encoder;
    ledger->obeys_pauses = obeys_pauses;
    ledger->has_changed = true;
    ledger->first_serial = jp_heap_forget_stacks();
    return ledger;
}

void jp_ledger_free(jp_ledger *ledger) {
    if (!ledger)
        return;
    jp_buffer_free(&ledger->rows);
    jp_buffer_free(&ledger->row_of_slot);
    jp_table_free(&ledger->row_numbers);
    jp_pages_unmap(ledger, sizeof *ledger);
}

void jp_ledger_close(jp_ledger *ledger) {
    ledger->first_serial = UINT64_MAX;
}

/* Whether Numba's runtime is among the libraries that the innermost of the program's code called.
 */
static bool is_in_numba(const jp_sample *stack) {
    uintptr_t address = atomic_load(&numba_runtime);
    for (const jp_frame *frame = stack->frames + stack->count; frame-- > stack->frames;) {
        if (frame->kind != JP_FRAME_REGION || frame->region->annotations)
            return false;
        if (frame->region->start <= address && address < frame->region->end)
            return true;
    }
    return false;
}

static bool counts(const jp_ledger *ledger, uint64_t serial, bool is_in_pause) {
    return serial >= ledger->first_serial && !(is_in_pause && ledger->obeys_pauses);
}

void jp_ledger_read_stack(jp_ledger *ledger, const jp_sample *stack) {
    if (stack->serial >= ledger->first_serial)
        ledger->stacks[stack->serial % KNOWN_STACKS] = (known_stack){
            stack->serial, jp_encoder_node_of(ledger->encoder, stack), 0, is_in_numba(stack)};
}

static size_t row_count(const jp_ledger *ledger) {
    return ledger->rows.size / sizeof(row);
}

static row *row_at(jp_ledger *ledger, size_t number) {
    row *found = (row *)ledger->rows.bytes + number - 1;
    if (found->peak_number != ledger->peak_number)
        found->now.at_peak = found->now.live;
    found->peak_number = ledger->peak_number;
    return found;
}

/* 0 when out of memory. */
static uint32_t intern_row(jp_ledger *ledger, known_stack stack, uint32_t heap) {
    if (heap == JP_HEAP_RAW)
        heap = stack.is_in_numba ? JP_HEAP_NUMBA : JP_HEAP_PYTHON;
    if (row_count(ledger) >= MOST_ROWS && !jp_table_find(&ledger->row_numbers, stack.node, heap))
        stack.node = jp_encoder_gap_node(ledger->encoder, JP_GAP_OVERFLOW);
    uint32_t fresh = (uint32_t)row_count(ledger) + 1;
    uint32_t number = jp_table_intern(&ledger->row_numbers, stack.node, heap, fresh);
    if (number == fresh)
        jp_buffer_add(&ledger->rows, &(row){.node = stack.node, .heap = heap}, sizeof(row));
    return ledger->rows.failed || ledger->row_numbers.count != row_count(ledger) ? 0 : number;
}

static uint32_t row_for(jp_ledger *ledger, const jp_heap_event *event) {
    known_stack *stack = &ledger->stacks[event->serial % KNOWN_STACKS];
    if (stack->serial != event->serial) {
        known_stack lost = {.node = jp_encoder_gap_node(ledger->encoder, JP_GAP_NOT_SEEN)};
        return intern_row(ledger, lost, event->heap);
    }
    if (!stack->row)
        stack->row = intern_row(ledger, *stack, event->heap);
    return stack->row;
}

/* NULL when out of memory. */
static uint32_t *row_of_slot(jp_ledger *ledger, uint32_t slot) {
    jp_buffer *numbers = &ledger->row_of_slot;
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

static bool add_block(jp_ledger *ledger, const jp_heap_event *event, uint32_t *number) {
    if (!(*number = row_for(ledger, event)))
        return false;
    row *owner = row_at(ledger, *number);
    count_blocks(owner, event, 1);
    add_to(&owner->now.allocated, estimate_of(event));
    add_to(&owner->now.live, estimate_of(event));
    ledger->live += event->weight;
    ledger->has_changed = true;
    if (jp_peak_add(&ledger->peak, event->size, event->weight)) {
        ledger->peak_number++;
        ledger->peak_bytes = ledger->live;
        ledger->peak_time = event->time;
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

static void remove_block(jp_ledger *ledger, const jp_heap_event *event, uint32_t *number) {
    row *owner = row_at(ledger, *number);
    *number = 0;
    take_from(&owner->now.live, estimate_of(event));
    if (event->moved_bytes && !(event->is_in_pause && ledger->obeys_pauses))
        take_back_moved(owner, event);
    ledger->live -= event->weight;
    ledger->has_changed = true;
    jp_peak_remove(&ledger->peak, event->size, event->weight);
}

bool jp_ledger_apply(jp_ledger *ledger, jp_heap_events events) {
    for (size_t i = 0; i < events.count && ledger->first_serial != UINT64_MAX; i++) {
        const jp_heap_event *event = &events.first[i];
        uint32_t *number = row_of_slot(ledger, event->slot);
        if (!number)
            return false;
        if (!event->serial && *number)
            remove_block(ledger, event, number);
        else if (counts(ledger, event->serial, event->is_in_pause) &&
                 !add_block(ledger, event, number))
            return false;
    }
    return true;
}

static bool is_due(const row *each, const sums *now, enum jp_ledger_rows which) {
    uint64_t written = each->written_allocated;
    uint64_t slack = which == JP_NEWS ? written / NEWS_IS_ONE_PART_IN : 0;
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

void jp_ledger_write(jp_ledger *ledger, enum jp_ledger_rows which, jp_buffer *out) {
    if (which == JP_NEWS && !ledger->has_changed)
        return;
    uint64_t start = ledger->encoder->start_ns, time = jp_os_monotonic_ns();
    /* A report must not show more at the end than at the peak. */
    bool is_peak = which != JP_NEWS && ledger->live > ledger->peak_bytes;
    uint64_t peak_time = is_peak ? time : ledger->peak_time;
    size_t begun = jp_record_begin(out, JP_TAG_MEMORY);
    jp_buffer_add_number(out, time - start, 8);
    jp_buffer_add_number(out, ledger->live, 8);
    jp_buffer_add_number(out, peak_time > start ? peak_time - start : 0, 8);
    size_t count_at = out->size;
    uint32_t count = 0;
    jp_buffer errors = {0};
    jp_buffer_add_number(out, 0, sizeof count);
    for (size_t number = 1; number <= row_count(ledger); number++) {
        row *each = row_at(ledger, number);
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
    ledger->has_changed &= which == JP_ALL_ROWS;
}
