/* Why a request is refused: one of the interface's errors, with a line that names the cause and the remedy.
 */
#pragma once

#include "base/macro.h"

typedef struct Refusal {
    const char *error;
    const char *limit; /* the key in profd.conf, for LimitReached */
    char message[320];
} Refusal;

/* Both return -ECANCELED. %m stands for errno. */
int refuse(Refusal *refusal, const char *error, const char *format, ...) _printf_(3);
int refuse_at_limit(Refusal *refusal, const char *limit, const char *format, ...) _printf_(3);
