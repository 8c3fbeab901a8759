/* The calling thread's stack, now: with names for C, or as a tiny recording for the binding. */
#include <stdlib.h>

#include "api/binding.h"
#include "base/errors.h"
#include "recorder/encoder.h"
#include "recorder/named_stack.h"

static void name_sample(void *named, uint32_t tag, const void *message, size_t size) {
    (void)size;
    if (tag == JP_TAG_SAMPLES)
        jp_named_stack_make(message, named);
}

int jitprof_dump_stack(size_t depth, jitprof_stack_callback callback, void *data) {
    jp_named_stack named;
    if (!jp_sampler_snapshot(JP_CALLERS_SP, name_sample, &named))
        return jp_fail("out of memory");
    jp_named_stack_deliver(&named, depth, callback, data);
    return 0;
}

uint8_t *jp_snapshot_records(size_t *size) {
    jp_encoder *encoder = calloc(1, sizeof *encoder); /* too large for a small stack */
    if (!encoder)
        return NULL;
    encoder->period_ns = 1;
    bool is_whole =
        jp_sampler_snapshot(JP_CALLERS_SP, jp_encoder_read, encoder) && jp_encoder_flush(encoder);
    uint8_t *records = is_whole ? encoder->out.bytes : NULL;
    *size = encoder->out.size;
    if (is_whole)
        encoder->out = (jp_buffer){0};
    jp_encoder_free(encoder);
    free(encoder);
    return records;
}

void jp_snapshot_free(uint8_t *records) {
    free(records);
}
