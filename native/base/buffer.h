/* Bytes that grow. A buffer starts zeroed; once memory runs out it stays failed. Not for handlers.
 */
#ifndef JP_BASE_BUFFER_H
#define JP_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed;
} jp_buffer;

void jp_buffer_add(jp_buffer *buffer, const void *data, size_t size);

/* Adds the low `size` bytes of `value`. */
void jp_buffer_add_number(jp_buffer *buffer, uint64_t value, size_t size);

/* Adds a length and then the characters. NULL counts as empty. */
void jp_buffer_add_text(jp_buffer *buffer, const char *text);

/* Formatted text that the caller frees; NULL on failure. */
JP_LIKE_PRINTF char *jp_text_new(const char *format, ...);

void jp_buffer_free(jp_buffer *buffer);

#endif
