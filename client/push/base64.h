/* Base64 as in RFC 4648, with padding. */
#pragma once

#include "base/buffer.h"

void put_base64(Buffer *out, const void *bytes, size_t size);
