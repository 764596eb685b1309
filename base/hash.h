/* Hashing. Keys often come from users, so tables mix in a seed that they cannot know. */
#pragma once

#include <stdint.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The same value throughout one process: the kernel's random bytes, hashed because libc derives secrets from
 * them. */
static inline uint64_t hash_seed(void) {
    return XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}
