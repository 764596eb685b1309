#include "client/push/base64.h"

void put_base64(Buffer *out, const void *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    for (size_t at = 0; at < size; at += 3) {
        size_t n = MIN(size - at, 3);
        uint8_t group[3] = {};
        char text[4] = {'=', '=', '=', '='};

        memcpy(group, (const uint8_t *)bytes + at, n);
        uint32_t bits = (uint32_t)group[0] << 16 | (uint32_t)group[1] << 8 | group[2];
        for (size_t i = 0; i <= n; i++)
            text[i] = digits[bits >> (18 - 6 * i) & 63];
        buffer_put(out, text, sizeof(text));
    }
}
