#include "client/format/read.h"
#include "base/text.h"
#include "client/format/gzip.h"
#include "client/format/pprof.h"
#include "proto/profile-json.h"

/* A protocol buffer has small tags and sizes among this many first bytes, and text has none. */
#define SNIFFED_BYTES 32

int read_string(Profile *profile, const char *bytes, size_t size, Buffer *scratch, ProfileString *ret) {
    scratch->size = 0;
    text_put_utf8(scratch, bytes, size);

    const char *text = buffer_text(scratch);
    return scratch->failed ? -ENOMEM : profile_add_string(profile, text, ret);
}

int read_add_stack(Profile *profile, const ProfileStack *stack, ProfileError *error) {
    uint32_t row;

    if (profile_add_stack(profile, stack, &row) < 0)
        return -ENOMEM;
    return profile->stacks.items[row].count > INT64_MAX ? profile_error(error, "the counts are too large")
                                                        : 0;
}

static uint8_t next_visible(Cursor *input) {
    uint8_t byte;

    do
        byte = cursor_u8(input);
    while (byte && strchr(" \t\r\n", byte));
    return byte;
}

/* A folded stack may start with a brace too, as PHP's "{main}" does. */
static bool is_json(Cursor input) {
    return next_visible(&input) == '{' && strchr("\"}", next_visible(&input));
}

static bool is_binary(Cursor input) {
    for (size_t i = 0; i < SNIFFED_BYTES && input.left; i++)
        if (cursor_u8(&input) < '\t')
            return true;
    return false;
}

static int read_foreign(Cursor input, Profile **ret, ProfileError *error) {
    _cleanup_(profile_freep) Profile *profile = NULL;

    if (profile_new(&profile) < 0 ||
        profile_add_string(profile, SAMPLER_EXTERNAL, &profile->info.sampler) < 0)
        return -ENOMEM;

    int r = (is_binary(input) ? pprof_decode : folded_decode)(input, profile, error);
    if (r >= 0)
        r = profile_check(profile, error);
    if (r >= 0)
        *ret = TAKE_PTR(profile);
    return r;
}

int profile_read(Cursor input, Profile **ret, ProfileError *error) {
    _cleanup_(buffer_deinit) Buffer expanded = {};

    if (is_gzip(input)) {
        int r = gzip_expand(input, READ_MAX_BYTES, &expanded, error);
        if (r == -EFBIG || r == -E2BIG)
            return profile_error(error, "it expands to more than %d MiB", (int)(READ_MAX_BYTES / MIB));
        if (r < 0)
            return r;
        input = cursor_of(expanded.bytes, expanded.size);
    }

    if (CURSOR_ACCEPT(&input, "\xff\xfe") || CURSOR_ACCEPT(&input, "\xfe\xff"))
        return profile_error(error, "the text is UTF-16, not UTF-8");
    if (CURSOR_ACCEPT(&input, "PERFILE2"))
        return profile_error(error, "it is perf's own data, which must be folded first");
    CURSOR_ACCEPT(&input, "\xef\xbb\xbf");
    if (is_json(input))
        return profile_from_json((const char *)input.at, input.left, ret, error);
    return read_foreign(input, ret, error);
}
