#include "client/format/format.h"

const Format formats[] = {
    {"report", ".txt", "The hottest functions and the call tree", format_report, .for_people = true},
    {"folded", ".folded", "One line per stack, for flame graph tools", .write = format_folded},
    {"json", ".json", "Everything; \"profctl report -i\" reads it", .write = format_json},
    {},
};

const Format *format_by_name(const char *name) {
    for (const Format *format = formats; format->name; format++)
        if (streq(format->name, name))
            return format;
    return NULL;
}

const Format *format_by_ending(const char *path) {
    const Format *longest = NULL;

    for (const Format *format = formats; format->name; format++)
        if (endswith(path, format->ending) && (!longest || strlen(format->ending) > strlen(longest->ending)))
            longest = format;
    return longest;
}
