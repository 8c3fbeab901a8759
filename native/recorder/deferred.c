#include "recorder/deferred.h"

#include <string.h>

#include "base/records.h"

/* Each is followed by its payload. */
typedef struct {
    uint64_t place;
    size_t size;
    uint16_t tag;
} entry;

void jp_deferred_add(jp_buffer *deferred, const char *file, int32_t first_line, uint16_t tag,
                     const uint8_t *payload, size_t size) {
    entry head = {jp_encoder_place(file, first_line), size, tag};
    jp_buffer_add(deferred, &head, sizeof head);
    jp_buffer_add(deferred, payload, size);
}

void jp_deferred_release(jp_buffer *deferred, jp_encoder *encoder) {
    if (deferred->failed)
        return;
    size_t kept = 0;
    for (size_t at = 0; at < deferred->size;) {
        entry head;
        const uint8_t *start = deferred->bytes + at;
        memcpy(&head, start, sizeof head);
        size_t whole = sizeof head + head.size;
        if (jp_encoder_has_place(encoder, head.place)) {
            jp_record_add(&encoder->out, head.tag, start + sizeof head, head.size);
        } else {
            if (kept != at)
                memmove(deferred->bytes + kept, start, whole);
            kept += whole;
        }
        at += whole;
    }
    deferred->size = kept;
}
