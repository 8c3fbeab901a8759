/* Lets a test feed the recorder's encoder with samples of its own making. */
#include <stdlib.h>

#include "recorder/encoder.h"
#include "sampling/sampler.h"

static jp_encoder encoder;

void encode_begin(uint64_t period_ns) {
    jp_encoder_free(&encoder);
    encoder = (jp_encoder){.period_ns = period_ns};
}

void encode_sample(uint64_t time, uint32_t thread, uint32_t periods, uint32_t count,
                   const uint64_t *codes) {
    jp_sample *sample = malloc(sizeof *sample + count * sizeof(jp_frame));
    *sample = (jp_sample){.time = time, .thread = thread, .periods = periods, .count = count};
    for (uint32_t i = 0; i < count; i++)
        sample->frames[i] = (jp_frame){.code = codes[i], .kind = JP_FRAME_INTERPRETED};
    jp_encoder_read(&encoder, JP_TAG_SAMPLES, sample, 0);
    free(sample);
}

size_t encode_flush(const uint8_t **bytes) {
    jp_encoder_flush(&encoder);
    *bytes = encoder.out.bytes;
    return encoder.out.size;
}
