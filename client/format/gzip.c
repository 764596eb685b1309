#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>

#include "client/format/gzip.h"

/* How zlib is asked for gzip's framing instead of its own. */
#define WINDOW_BITS_GZIP (MAX_WBITS + 16)
/* Higher levels would take longer than all the rest of writing a profile. */
#define LEVEL Z_BEST_SPEED
#define MEMORY_LEVEL 8
#define STEP_BYTES (64 * KIB)

bool is_gzip(Cursor input) {
    return input.left >= 2 && memcmp(input.at, "\x1f\x8b", 2) == 0;
}

static int step(z_stream *stream, int (*transform)(z_stream *, int), int flush, Buffer *out) {
    stream->next_out = (Bytef *)buffer_reserve(out, STEP_BYTES);
    stream->avail_out = STEP_BYTES;
    if (!stream->next_out)
        return Z_MEM_ERROR;

    int status = transform(stream, flush);
    out->size += STEP_BYTES - stream->avail_out;
    return status;
}

int gzip_compress(Cursor input, Buffer *out) {
    _cleanup_(deflateEnd) z_stream stream = {.next_in = input.at, .avail_in = (uInt)input.left};

    if (input.left > UINT_MAX)
        return -E2BIG;

    int status = deflateInit2(&stream, LEVEL, Z_DEFLATED, WINDOW_BITS_GZIP, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (status == Z_OK)
        status = step(&stream, deflate, Z_FINISH, out);
    return status == Z_STREAM_END ? 0 : -ENOMEM;
}

int gzip_expand(Cursor input, size_t max_bytes, Buffer *out, ProfileError *error) {
    _cleanup_(inflateEnd) z_stream stream = {.next_in = input.at, .avail_in = (uInt)input.left};
    size_t start = out->size;

    if (input.left > UINT_MAX)
        return -E2BIG;

    int status = inflateInit2(&stream, WINDOW_BITS_GZIP);
    while (status == Z_OK) {
        status = step(&stream, inflate, Z_NO_FLUSH, out);
        if (out->size - start > max_bytes)
            return -EFBIG;
        /* Concatenated files are one file. */
        if (status == Z_STREAM_END && stream.avail_in)
            status = inflateReset(&stream);
    }
    if (status == Z_STREAM_END)
        return 0;
    if (status == Z_MEM_ERROR)
        return -ENOMEM;
    return profile_error(error, "invalid gzip data at offset %zu: %s", input.left - stream.avail_in,
                         stream.msg ?: "it ends too early");
}
