/* The last descriptors that the process may have are for users who hold next to none. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

#define RESERVED_FDS 64

/* For one that was just made: the kernel hands out the lowest number that is free. */
static inline bool fd_is_in_reserve(int fd) {
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + RESERVED_FDS >= limit.rlim_cur;
}
