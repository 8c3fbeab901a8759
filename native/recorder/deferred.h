/* Records that are written only if some function's generated code is sampled. That is how a killed
 * process's recording has the source of the kernels that ran, and of no others. Not for handlers.
 */
#ifndef JP_RECORDER_DEFERRED_H
#define JP_RECORDER_DEFERRED_H

#include "recorder/encoder.h"

/* Copies a record into `deferred`, where it waits for the function that begins at this line. */
void jp_deferred_add(jp_buffer *deferred, const char *file, int32_t first_line, uint16_t tag,
                     const uint8_t *payload, size_t size);

/* Moves the records whose function has been sampled to the encoder's output. */
void jp_deferred_release(jp_buffer *deferred, jp_encoder *encoder);

#endif
