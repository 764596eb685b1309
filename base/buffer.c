#include <stdarg.h>

#include "base/buffer.h"

void buffer_deinit(Buffer *buffer) {
    free(buffer->bytes);
    *buffer = (Buffer){};
}

char *buffer_reserve(Buffer *buffer, size_t size) {
    if (buffer->failed)
        return NULL;

    if (!buffer->bytes || size > buffer->capacity - buffer->size) {
        size_t capacity = MAX(buffer->size + size, buffer->capacity * 2 + 64);
        char *bytes = size < SIZE_MAX / 2 ? realloc(buffer->bytes, capacity) : NULL;
        if (!bytes) {
            buffer->failed = true;
            return NULL;
        }
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    return buffer->bytes + buffer->size;
}

void buffer_put(Buffer *buffer, const void *bytes, size_t size) {
    char *room = size ? buffer_reserve(buffer, size) : NULL;

    if (room) {
        memcpy(room, bytes, size);
        buffer->size += size;
    }
}

void buffer_put_text(Buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text));
}

void buffer_put_string(Buffer *buffer, const char *text) {
    buffer_put(buffer, text, strlen(text) + 1);
}

static inline void put_digits(Buffer *buffer, uint64_t value, unsigned base) {
    char digits[20];
    size_t start = sizeof(digits);

    do
        digits[--start] = "0123456789abcdef"[value % base];
    while (value /= base);
    buffer_put(buffer, digits + start, sizeof(digits) - start);
}

void buffer_put_decimal(Buffer *buffer, uint64_t value) {
    put_digits(buffer, value, 10);
}

void buffer_put_hex(Buffer *buffer, uint64_t value) {
    put_digits(buffer, value, 16);
}

void buffer_put_uleb128(Buffer *buffer, uint64_t value) {
    for (; value > 0x7f; value >>= 7)
        buffer_put_char(buffer, (char)(value | 0x80));
    buffer_put_char(buffer, (char)value);
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
    char *text;
    int size = vasprintf(&text, format, arguments);

    if (size < 0) {
        buffer->failed = true;
        return;
    }
    buffer_put(buffer, text, (size_t)size);
    free(text);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

const char *buffer_text(Buffer *buffer) {
    char *end = buffer_reserve(buffer, 1);

    if (!end)
        return "";
    *end = '\0';
    return buffer->bytes;
}
