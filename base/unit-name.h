/* The names of the systemd units that have a cgroup. */
#pragma once

#include "base/macro.h"

bool unit_name_has_type(const char *name);
/* Completes a name or pattern as systemctl does. Returns NULL if memory is out. */
char *unit_pattern_of(const char *name);
