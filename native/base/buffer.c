#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"

void jp_buffer_add(jp_buffer *buffer, const void *data, size_t size) {
    if (!buffer->failed && size > buffer->capacity - buffer->size) {
        size_t capacity = buffer->capacity * 2 + size + 256;
        uint8_t *bytes = realloc(buffer->bytes, capacity);
        if (bytes)
            *buffer = (jp_buffer){bytes, buffer->size, capacity, false};
        buffer->failed = !bytes;
    }
    if (!buffer->failed && size) {
        memcpy(buffer->bytes + buffer->size, data, size);
        buffer->size += size;
    }
}

void jp_buffer_add_number(jp_buffer *buffer, uint64_t value, size_t size) {
    jp_buffer_add(buffer, &value, size);
}

void jp_buffer_add_text(jp_buffer *buffer, const char *text) {
    size_t size = text ? strlen(text) : 0;
    jp_buffer_add_number(buffer, size, JP_LENGTH_SIZE);
    jp_buffer_add(buffer, text, size);
}

char *jp_text_new(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void jp_buffer_free(jp_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (jp_buffer){0};
}
