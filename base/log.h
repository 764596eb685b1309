/* One line per message on stderr. Control characters are replaced, so foreign names can be logged as they
 * are. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

/* %m stands for `error`, of either sign. Returns it negated, so that a caller can log and fail in one
 * statement. Debug messages show only with PROFD_DEBUG in the environment. */
int log_full(int priority, int error, const char *format, ...) _printf_(3);

bool log_goes_to_journal(void);

#define log_debug(...) ((void)log_full(LOG_DEBUG, 0, __VA_ARGS__))
#define log_info(...) ((void)log_full(LOG_INFO, 0, __VA_ARGS__))
#define log_warning(...) ((void)log_full(LOG_WARNING, 0, __VA_ARGS__))
#define log_warning_errno(error, ...) log_full(LOG_WARNING, (error), __VA_ARGS__)
#define log_error_errno(error, ...) log_full(LOG_ERR, (error), __VA_ARGS__)
#define log_oom() log_error_errno(ENOMEM, "Out of memory.")
/* For a mistake in what the user has asked for. */
#define log_usage(...) log_error_errno(EINVAL, __VA_ARGS__)
