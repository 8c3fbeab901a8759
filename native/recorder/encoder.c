/* Stacks are interned as a tree: a node is a frame and its parent, and a sample names its leaf.
 * Code is defined when a sample first needs it, so what never ran takes no room. */
#include "recorder/encoder.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/records.h"
#include "os/os.h"
#include "registry/functions.h"
#include "registry/interned.h"

enum { NODE_SIZE = 16, LEAF_SIZE = 4, TIME_UNIT_NS = 50000, GAP_BITS = 8 };

typedef struct {
    uint64_t time; /* in units since the start */
    uint32_t thread, leaf, periods;
} pending_sample;

/* Images and code share one set of ids; threads and functions' places have others. */
enum id_set { CODE_IDS, THREAD_IDS, PLACES };

static bool is_new(jp_encoder *encoder, enum id_set set, uint64_t id) {
    uint32_t fresh = (uint32_t)encoder->defined.count + 1;
    return jp_table_intern(&encoder->defined, id, set, fresh) == fresh;
}

uint64_t jp_encoder_place(const char *file, int32_t first_line) {
    return jp_hash((uint64_t)(uint32_t)first_line << 32, file, strlen(file));
}

bool jp_encoder_has_place(const jp_encoder *encoder, uint64_t place) {
    return jp_table_find(&encoder->defined, place, PLACES) != 0;
}

static void define_function(jp_encoder *encoder, uint64_t id) {
    if (is_new(encoder, CODE_IDS, jp_function_code(id)))
        jp_function_write(id, &encoder->out);
}

static void define_state(jp_encoder *encoder, jitprof_state state) {
    size_t begun = jp_record_begin(&encoder->out, JP_TAG_STATE);
    jp_buffer_add_number(&encoder->out, jp_state_code(state), 8);
    jp_buffer_add_text(&encoder->out, jp_state_name(state));
    jp_record_end(&encoder->out, begun);
}

static void describe_generated(const jp_region *region, jp_buffer *out) {
    const jp_annotations *source = region->annotations;
    jp_buffer_add_number(out, region->start, 8);
    jp_buffer_add_number(out, region->end - region->start, 4);
    jp_buffer_add_number(out, (uint32_t)source->first_line, 4);
    jp_buffer_add_number(out, source->is_plumbing ? JP_REGION_IS_PLUMBING : 0, 4);
    jp_buffer_add_text(out, source->name);
    jp_buffer_add_text(out, source->file);
    jp_buffer_add_text(out, source->symbol);
    jp_buffer_add_number(out, source->line_count, 4);
    jp_buffer_add(out, source->lines, source->line_count * sizeof *source->lines);
    jp_buffer_add_number(out, source->inlined_count, 4);
    for (size_t i = 0; i < source->inlined_count; i++) {
        const jitprof_inlined *range = &source->inlined[i];
        jp_buffer_add_number(out, range->start_offset, 4);
        jp_buffer_add_number(out, range->end_offset, 4);
        jp_buffer_add_number(out, range->call_count, 4);
        for (size_t call = 0; call < range->call_count; call++) {
            jp_buffer_add_number(out, jp_function_code(range->calls[call].function_id), 8);
            jp_buffer_add_number(out, (uint32_t)range->calls[call].line, 4);
        }
    }
    jp_buffer_add_text(out, source->signature);
}

static void define_region(jp_encoder *encoder, const jp_region *region) {
    jp_buffer *out = &encoder->out;
    const jp_image *image = region->image;
    const jp_annotations *source = region->annotations;
    if (image && is_new(encoder, CODE_IDS, image->id)) {
        size_t begun = jp_record_begin(out, JP_TAG_IMAGE);
        jp_buffer_add_number(out, image->id, 8);
        jp_buffer_add_number(out, image->size, JP_LENGTH_SIZE);
        jp_buffer_add(out, image->bytes, image->size);
        jp_record_end(out, begun);
    }
    for (size_t i = 0; source && i < source->inlined_count; i++)
        for (size_t call = 0; call < source->inlined[i].call_count; call++)
            define_function(encoder, source->inlined[i].calls[call].function_id);
    if (source && source->file)
        is_new(encoder, PLACES, jp_encoder_place(source->file, source->first_line));

    size_t begun = jp_record_begin(out, source ? JP_TAG_REGION : JP_TAG_LIBRARY);
    jp_buffer_add_number(out, region->id, 8);
    jp_buffer_add_number(out, image ? image->id : 0, 8);
    if (source)
        describe_generated(region, out);
    else
        jp_buffer_add(out, region->description, region->description_size);
    jp_record_end(out, begun);
}

/* Code that a hook has named is recorded as a region with no address. */
static void define_named_by_hook(jp_encoder *encoder, uint64_t id) {
    const jp_function *function = jp_interned_find(id);
    jp_annotations annotations = {function->name, function->file, .first_line = function->line,
                                  .is_plumbing = true};
    define_region(encoder, &(jp_region){.end = 1, .id = id, .annotations = &annotations});
}

static void define_thread(jp_encoder *encoder, uint32_t thread) {
    char name[64];
    jp_os_thread_name(thread, name, sizeof name);
    size_t begun = jp_record_begin(&encoder->out, JP_TAG_THREAD);
    jp_buffer_add_number(&encoder->out, thread, 4);
    jp_buffer_add_number(&encoder->out, 0, 4);
    jp_buffer_add_text(&encoder->out, name);
    jp_record_end(&encoder->out, begun);
}

static uint32_t add_node(jp_encoder *encoder, uint64_t code, uint64_t place) {
    if (!code) /* a gap's reason, without the number that keeps unknown code apart */
        place &= (UINT64_C(1) << (32 + GAP_BITS)) - 1;
    jp_buffer_add_number(&encoder->new_nodes, place, 8);
    jp_buffer_add_number(&encoder->new_nodes, code, 8);
    return ++encoder->node_count;
}

/* A full table forgets everything. Near the limit it must not, since its stacks would need new
 * nodes. */
static bool takes_nodes(const jp_encoder *encoder) {
    size_t to_learn_again = jp_table_is_full(&encoder->nodes) ? encoder->nodes.count : 0;
    return !encoder->is_full && encoder->node_count + to_learn_again < JP_MOST_NODES;
}

/* Moves *node on to its child for this frame, or to 0 if there is no room, and says whether that is
 * new. */
static bool descend(jp_encoder *encoder, uint32_t *node, size_t depth, uint64_t code,
                    uint32_t offset) {
    uint64_t place = (uint64_t)offset << 32 | *node;
    struct jp_last_node *last = &encoder->last[depth % JP_COUNT(encoder->last)];
    if (last->code != code || last->place != place || !last->node) {
        uint32_t found = takes_nodes(encoder) ? jp_table_intern(&encoder->nodes, code, place,
                                                                encoder->node_count + 1)
                                              : jp_table_find(&encoder->nodes, code, place);
        *last = (struct jp_last_node){code, place, found};
    }
    *node = last->node;
    return *node > encoder->node_count && add_node(encoder, code, place);
}

/* Libraries have no lines, and each of the interpreter's thousands of addresses would need its own
 * copy of the Python frames below it. Only a library that cannot be unloaded is safe to read. */
static uint32_t offset_to_keep(jp_encoder *encoder, const jp_region *region, uint32_t offset) {
    if (region->lifetime != JP_PERMANENT)
        return offset;
    uintptr_t address = region->start + offset;
    struct jp_known_start *known =
        &encoder->function_starts[jp_mix(address) % JP_COUNT(encoder->function_starts)];
    if (known->address != address) {
        jp_fde fde;
        bool is_found = jp_region_find_fde(region, address, &fde) && fde.start >= region->start;
        *known = (struct jp_known_start){address,
                                         is_found ? (uint32_t)(fde.start - region->start) : offset};
    }
    return known->offset;
}

static uint32_t mapping_number(jp_encoder *encoder, const char *name) {
    uint64_t hash = jp_hash(0, name, strlen(name));
    jp_table *numbers = &encoder->mapping_numbers;
    return jp_table_intern(numbers, hash, 1, (uint32_t)numbers->count + 1);
}

/* Each site has a node of its own, or else each mapping. To a reader that skips their records, it
 * is the plain gap. */
static void descend_by_unknown_code(jp_encoder *encoder, uint32_t *node, size_t depth,
                                    uintptr_t address, const jp_evidence *evidence) {
    const char *name = jp_mapping_names_find(&encoder->mappings, address);
    uint32_t site = evidence ? jp_unknown_sites_add(&encoder->unknown_sites, evidence, address) : 0;
    uint32_t number = site || !name ? site : JP_MOST_UNKNOWN_SITES + mapping_number(encoder, name);
    if (!descend(encoder, node, depth, 0, number << GAP_BITS | JP_GAP_UNKNOWN_CODE))
        return;
    if (site)
        jp_unknown_sites_add_node(&encoder->unknown_sites, site, *node);
    if (!name)
        return;
    size_t begun = jp_record_begin(&encoder->out, JP_TAG_MAPPING);
    jp_buffer_add_number(&encoder->out, *node, 4);
    jp_buffer_add_text(&encoder->out, name);
    jp_record_end(&encoder->out, begun);
}

static void descend_by_frame(jp_encoder *encoder, uint32_t *node, size_t depth,
                             const jp_frame *frame, const jp_evidence *evidence) {
    if (frame->kind == JP_FRAME_NAMED_LATE) {
        descend(encoder, node, depth, 0, JP_GAP_NATIVE_FRAMES);
        if (!*node)
            return;
    }
    if (frame->kind == JP_FRAME_REGION || frame->kind == JP_FRAME_NAMED_LATE) {
        uint64_t code = frame->region->id;
        uint32_t offset = offset_to_keep(encoder, frame->region, frame->offset);
        if (descend(encoder, node, depth, code, offset) && is_new(encoder, CODE_IDS, code))
            define_region(encoder, frame->region);
    } else if (frame->kind == JP_FRAME_FUNCTION) {
        if (descend(encoder, node, depth, jp_function_code(frame->code), frame->offset))
            define_function(encoder, frame->code);
    } else if (frame->kind == JP_FRAME_NAMED_BY_HOOK) {
        if (descend(encoder, node, depth, frame->code, 0) && is_new(encoder, CODE_IDS, frame->code))
            define_named_by_hook(encoder, frame->code);
    } else if (frame->kind == JP_FRAME_GAP && frame->code) {
        descend_by_unknown_code(encoder, node, depth, frame->code, evidence);
    } else {
        descend(encoder, node, depth, frame->code, frame->offset);
    }
}

static uint32_t or_overflow(jp_encoder *encoder, uint32_t node) {
    if (!node && !encoder->overflow_node)
        encoder->overflow_node = add_node(encoder, 0, (uint64_t)JP_GAP_OVERFLOW << 32);
    return node ? node : encoder->overflow_node;
}

uint32_t jp_encoder_gap_node(jp_encoder *encoder, enum jp_gap gap) {
    uint32_t node = 0;
    descend(encoder, &node, 0, 0, gap);
    return or_overflow(encoder, node);
}

uint32_t jp_encoder_node_of(jp_encoder *encoder, const jp_sample *sample) {
    uint32_t node = 0;
    for (uint32_t i = 0; i < sample->count && (node || i == 0); i++)
        descend_by_frame(encoder, &node, i, &sample->frames[i], jp_evidence_of(sample));
    uint64_t state = sample->state && node ? jp_state_code(sample->state) : 0;
    if (state && descend(encoder, &node, sample->count, state, 0) &&
        is_new(encoder, CODE_IDS, state))
        define_state(encoder, sample->state);
    if (!encoder->is_full && is_new(encoder, THREAD_IDS, sample->thread))
        define_thread(encoder, sample->thread);
    return or_overflow(encoder, node);
}

/* Few nodes are leaves, so numbering those again makes a sample smaller. */
static uint32_t leaf_number(jp_encoder *encoder, uint32_t node) {
    /* A gap's offset is never 0, so this key is no node's. */
    jp_table *leaves = takes_nodes(encoder) ? &encoder->nodes : &encoder->late_leaves;
    uint32_t leaf = jp_table_intern(leaves, 0, node, encoder->leaf_count + 1);
    if (leaf > encoder->leaf_count) {
        encoder->leaf_count = leaf;
        jp_buffer_add_number(&encoder->new_leaves, node, LEAF_SIZE);
    }
    return leaf;
}

void jp_encoder_add(jp_encoder *encoder, uint32_t thread, uint32_t node, uint64_t time,
                    uint32_t periods) {
    pending_sample pending = {0, thread, leaf_number(encoder, node), periods};
    if (time > encoder->start_ns)
        pending.time = (time - encoder->start_ns) / TIME_UNIT_NS;
    jp_buffer_add(&encoder->new_samples, &pending, sizeof pending);
}

void jp_encoder_read(void *context, uint32_t tag, const void *message, size_t size) {
    jp_encoder *encoder = context;
    const jp_sample *sample = message;
    if (tag == JP_TAG_SAMPLES)
        jp_encoder_add(encoder, sample->thread, jp_encoder_node_of(encoder, sample), sample->time,
                       sample->periods);
    else if (tag == JP_TAG_REGISTERS || is_new(encoder, CODE_IDS, *(const uint64_t *)message))
        jp_record_add(&encoder->out, tag, message, size);
}

void jp_encoder_name_late(jp_encoder *encoder, const jp_code_updates *updates) {
    jp_unknown_sites *sites = &encoder->unknown_sites;
    JP_FOR_EACH(const jp_region *, entry, &updates->entries)
        if (sites->sites.size && jp_unknown_sites_name(sites, *entry) &&
            is_new(encoder, CODE_IDS, (*entry)->id))
            define_region(encoder, *entry);
    JP_FOR_EACH(const uint64_t, id, &updates->withdrawn)
        jp_unknown_sites_withdraw(sites, *id);
}

/* `last` is the number of the last of the rows. */
static void write_rows(jp_encoder *encoder, enum jp_tag tag, jp_buffer *rows, size_t row_size,
                       uint32_t last) {
    size_t count = rows->size / row_size;
    if (!count)
        return;
    size_t begun = jp_record_begin(&encoder->out, tag);
    jp_buffer_add_number(&encoder->out, last - count + 1, 4);
    jp_buffer_add_number(&encoder->out, count, 4);
    jp_buffer_add(&encoder->out, rows->bytes, rows->size);
    jp_record_end(&encoder->out, begun);
    rows->size = 0;
}

/* The last two have cells only for samples that stand for several periods. */
enum column { LEAVES, TIME_STEPS, HEAVY_ROWS, EXTRA_PERIODS, COLUMN_COUNT };

static bool has_cell(const pending_sample *sample, enum column column) {
    return column < HEAVY_ROWS || sample->periods > 1;
}

static uint64_t cell(const pending_sample *samples, size_t row, enum column column) {
    if (column == TIME_STEPS)
        return row ? samples[row].time - samples[row - 1].time : 0;
    if (column == HEAVY_ROWS)
        return row;
    return column == LEAVES ? samples[row].leaf : samples[row].periods - 1;
}

/* Columns are as narrow as their largest cell, so a sample takes about three bytes, and a reader
 * can take a column whole. */
static void write_samples(jp_encoder *encoder, const pending_sample *samples, size_t count) {
    jp_buffer *out = &encoder->out;
    size_t begun = jp_record_begin(out, JP_TAG_LEAF_SAMPLES), heavy_count = 0;
    for (size_t row = 0; row < count; row++)
        heavy_count += has_cell(&samples[row], HEAVY_ROWS);
    jp_buffer_add_number(out, samples->thread, 4);
    jp_buffer_add_number(out, count, 4);
    jp_buffer_add_number(out, encoder->period_ns, 4);
    jp_buffer_add_number(out, TIME_UNIT_NS, 4);
    jp_buffer_add_number(out, samples->time * TIME_UNIT_NS, 8);
    jp_buffer_add_number(out, heavy_count, 4);
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        size_t width = column == LEAVES;
        for (size_t row = 0; row < count; row++)
            while (has_cell(&samples[row], column) && width < 8 &&
                   cell(samples, row, column) >> width * 8)
                width++;
        jp_buffer_add_number(out, width, 1);
        for (size_t row = 0; row < count; row++)
            if (has_cell(&samples[row], column))
                jp_buffer_add_number(out, cell(samples, row, column), width);
    }
    jp_record_end(out, begun);
}

static int by_thread_and_time(const void *left, const void *right) {
    const pending_sample *a = left, *b = right;
    if (a->thread != b->thread)
        return a->thread > b->thread ? 1 : -1;
    return (a->time > b->time) - (a->time < b->time);
}

bool jp_encoder_flush(jp_encoder *encoder) {
    jp_buffer *late_names = &encoder->unknown_sites.records;
    if (encoder->new_nodes.failed || encoder->new_leaves.failed || encoder->new_samples.failed ||
        late_names->failed)
        return false;
    write_rows(encoder, JP_TAG_NODES, &encoder->new_nodes, NODE_SIZE, encoder->node_count);
    jp_buffer_add(&encoder->out, late_names->bytes, late_names->size);
    late_names->size = 0;
    write_rows(encoder, JP_TAG_LEAVES, &encoder->new_leaves, LEAF_SIZE, encoder->leaf_count);
    pending_sample *samples = (pending_sample *)encoder->new_samples.bytes;
    size_t count = encoder->new_samples.size / sizeof *samples;
    if (count)
        qsort(samples, count, sizeof *samples, by_thread_and_time);
    for (size_t first = 0, end = 1; first < count; end++) {
        if (end == count || samples[end].thread != samples[first].thread) {
            write_samples(encoder, samples + first, end - first);
            first = end;
        }
    }
    encoder->new_samples.size = 0;
    return !encoder->out.failed;
}

void jp_encoder_free(jp_encoder *encoder) {
    jp_buffer_free(&encoder->out);
    jp_buffer_free(&encoder->new_nodes);
    jp_buffer_free(&encoder->new_leaves);
    jp_buffer_free(&encoder->new_samples);
    jp_table_free(&encoder->nodes);
    jp_table_free(&encoder->late_leaves);
    jp_table_free(&encoder->defined);
    jp_table_free(&encoder->mapping_numbers);
    jp_mapping_names_free(&encoder->mappings);
    jp_unknown_sites_free(&encoder->unknown_sites);
}

void jp_info_record_add(jp_buffer *out, const char *key, const char *value) {
    size_t begun = jp_record_begin(out, JP_TAG_INFO);
    jp_buffer_add_text(out, key);
    jp_buffer_add_text(out, value);
    jp_record_end(out, begun);
}
