/* Reads a saved profile: our JSON, pprof or folded stacks, gzipped or not. The content tells which. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "proto/schema.h"

/* Of a file, and again of what it expands to. */
#define READ_MAX_BYTES (1024 * MIB)

/* ProfileInfo.sampler where the file does not say how it was recorded. */
#define SAMPLER_EXTERNAL "external"

/* Fails with -EBADMSG and the error filled in, or with -ENOMEM. */
int profile_read(Cursor input, Profile **ret, ProfileError *error);

/* The rest is for the readers of the formats. */

/* Fills a new profile. Fails as profile_read() does. */
int folded_decode(Cursor input, Profile *profile, ProfileError *error);

/* Adds any bytes as a string, by way of the scratch buffer. */
int read_string(Profile *profile, const char *bytes, size_t size, Buffer *scratch, ProfileString *ret);
/* Like profile_add_stack(), but refuses a sum that is out of range. */
int read_add_stack(Profile *profile, const ProfileStack *stack, ProfileError *error);
