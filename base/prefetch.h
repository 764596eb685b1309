/* Lets reads of memory overlap that would otherwise wait for each other. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE_BYTES 64UL

/* For bytes that are read once, and should not push tables out of the cache. Any address will do. */
static inline void prefetch_lines(uintptr_t address, size_t n_lines) {
#pragma GCC unroll 16
    for (size_t i = 0; i < n_lines; i++)
        __builtin_prefetch((const void *)(address + i * CACHE_LINE_BYTES), 0, 0);
    /* Or gcc takes the caller for a function without effects, and drops it. */
    __asm__ volatile("");
}
