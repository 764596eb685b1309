/* For the programs that give up privileges, which link libcap themselves. */
#pragma once

#include <sys/capability.h>

#include "base/macro.h"

/* The uid and gid that the kernel shows for an id that it cannot map. They own nothing. */
#define NOBODY_ID 65534

DEFINE_CLEANUP(cap_t, cap_free);
