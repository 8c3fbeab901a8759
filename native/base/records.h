/* Framing records: a mark, the tag, the length and a checksum, then the payload. Not for handlers.
 */
#ifndef JP_BASE_RECORDS_H
#define JP_BASE_RECORDS_H

#include "base/buffer.h"
#include "base/format.h"

/* Begin, add the payload to `out`, and end with what beginning returned. */
size_t jp_record_begin(jp_buffer *out, enum jp_tag tag);
void jp_record_end(jp_buffer *out, size_t begun);

/* Adds one whole record. */
void jp_record_add(jp_buffer *out, enum jp_tag tag, const void *payload, size_t size);

#endif
