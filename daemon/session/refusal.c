#include <stdarg.h>

#include "daemon/session/refusal.h"

int refuse(Refusal *refusal, const char *error, const char *format, ...) {
    va_list arguments;

    *refusal = (Refusal){.error = error};
    va_start(arguments, format);
    vsnprintf(refusal->message, sizeof(refusal->message), format, arguments);
    va_end(arguments);
    return -ECANCELED;
}

int refuse_at_limit(Refusal *refusal, const char *limit, const char *format, ...) {
    char text[sizeof(refusal->message) - 64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    refuse(refusal, "LimitReached", "%s (%s in profd.conf).", text, limit);
    refusal->limit = limit;
    return -ECANCELED;
}
