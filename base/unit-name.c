#include "base/unit-name.h"

bool unit_name_has_type(const char *name) {
    static const char *const types[] = {".service", ".scope", ".slice", ".socket", ".mount", ".swap"};

    ARRAY_FOREACH(type, types)
        if (endswith(name, *type))
            return true;
    return false;
}

char *unit_pattern_of(const char *name) {
    char *pattern;

    return asprintf(&pattern, "%s%s", name,
                    unit_name_has_type(name) || endswith(name, "*") ? "" : ".service") < 0
               ? NULL
               : pattern;
}
