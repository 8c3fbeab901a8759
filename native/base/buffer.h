/* A growing array of bytes, or of items of one type. It starts zeroed. Once memory runs out it has
 * `failed`: it keeps what it holds and takes no more. Not for handlers. */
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

/* Appends `size` bytes. That may move `bytes`. */
void jp_buffer_add(jp_buffer *buffer, const void *data, size_t size);

/* Adds the low `size` bytes of `value`. */
void jp_buffer_add_number(jp_buffer *buffer, uint64_t value, size_t size);

/* Adds a length and then the characters. NULL counts as empty. */
void jp_buffer_add_text(jp_buffer *buffer, const char *text);

/* Formatted text that the caller frees; NULL on failure. */
JP_LIKE_PRINTF char *jp_text_new(const char *format, ...);

/* Leaves it zeroed, ready for use again. */
void jp_buffer_free(jp_buffer *buffer);

/* For a buffer of items. Nothing may be added to it during JP_FOR_EACH. */
#define JP_BUFFER_PUSH(buffer, item) jp_buffer_add(buffer, &(item), sizeof(item))
#define JP_BUFFER_COUNT(type, buffer) ((buffer)->size / sizeof(type))
#define JP_FOR_EACH(type, each, buffer)                                                            \
    for (type *each = (type *)(buffer)->bytes;                                                     \
         (uintptr_t)each - (uintptr_t)(buffer)->bytes < (buffer)->size; each++)

#endif
