/* The formats in which a profile can be written. Each is one row in format.c and one file. */
#pragma once

#include "client/format/human.h"
#include "client/format/view.h"

typedef struct FormatOptions {
    GroupBy group_by;
    Style style;
    bool lines;
} FormatOptions;

/* Appends the profile. Fails with -ENOMEM, or with -E2BIG if it is too large for the format. */
typedef int FormatWriter(const Profile *profile, const FormatOptions *options, Buffer *out);

typedef struct Format {
    const char *name;
    const char *ending;
    const char *summary;
    FormatWriter *write;
    bool for_people; /* it shows the profile's notes, and is paged on a terminal */
} Format;

/* Ends with one that has no name. */
extern const Format formats[];

/* Both return NULL if there is none. */
const Format *format_by_name(const char *name);
const Format *format_by_ending(const char *path);

FormatWriter format_folded;
FormatWriter format_json;
FormatWriter format_report;
