/* A growing run of bytes. A failed allocation sticks: write freely, then check buffer_status() once.
 * A zeroed one is empty. */
#pragma once

#include <stdarg.h>

#include "base/macro.h"

typedef struct Buffer {
    char *bytes;
    size_t size, capacity;
    bool failed;
} Buffer;

void buffer_deinit(Buffer *buffer);

/* Returns room for that many more bytes, or NULL. The caller adds what it uses to size. */
char *buffer_reserve(Buffer *buffer, size_t size);

void buffer_put(Buffer *buffer, const void *bytes, size_t size);
void buffer_put_text(Buffer *buffer, const char *text);
/* With its NUL, as cursor_string() reads it. */
void buffer_put_string(Buffer *buffer, const char *text);
void buffer_put_decimal(Buffer *buffer, uint64_t value);
void buffer_put_hex(Buffer *buffer, uint64_t value);
/* As cursor_uleb128() reads it. */
void buffer_put_uleb128(Buffer *buffer, uint64_t value);
void buffer_printf(Buffer *buffer, const char *format, ...) _printf_(2);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(Buffer *buffer, const char *format,
                                                          va_list arguments);

/* The contents as a C string, valid until the next write; "" after a failure. */
const char *buffer_text(Buffer *buffer);

static inline void buffer_put_char(Buffer *buffer, char c) {
    if (buffer->size < buffer->capacity || buffer_reserve(buffer, 1))
        buffer->bytes[buffer->size++] = c;
}

static inline void buffer_put_u32(Buffer *buffer, uint32_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

static inline void buffer_put_u64(Buffer *buffer, uint64_t value) {
    buffer_put(buffer, &value, sizeof(value));
}

static inline int buffer_status(const Buffer *buffer) {
    return buffer->failed ? -ENOMEM : 0;
}
