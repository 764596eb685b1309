/* gzip, from memory to memory. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "proto/schema.h"

bool is_gzip(Cursor input);

/* Both append. Input of 4 GiB or more fails with -E2BIG. */
int gzip_compress(Cursor input, Buffer *out);
/* Fails with -EFBIG beyond max_bytes of output, and with -EBADMSG and the error filled in. */
int gzip_expand(Cursor input, size_t max_bytes, Buffer *out, ProfileError *error);
