/* Ascending 32-bit keys, each with a small value, in one word for both.
 *
 * Keys fall into buckets by their high bits, so a word needs only the low ones, and the value fits below
 * them. The buckets also make a search short: at a low rate of samples, each of its steps misses the CPU's
 * caches. */
#pragma once

#include "base/macro.h"

typedef struct KeyIndex {
    unsigned bucket_shift, value_bits;
    size_t n_keys, n_buckets;
    uint32_t *n_before; /* for each bucket, and for the end of the last */
    uint32_t *words;
} KeyIndex;

/* The entries need not be aligned. Each is a u32 key and, unless n_values is 0, a u32 value below that. Fails
 * with -EBADMSG if one is not, or if the keys do not strictly ascend. The index is zeroed, and is to be
 * deinitialised also on failure. */
int key_index_init(KeyIndex *index, const void *entries, size_t n, uint32_t n_values);
void key_index_deinit(KeyIndex *index);
size_t key_index_size_bytes(const KeyIndex *index);

/* Finds the last key that is at most this one. Yields its value, or in an index without values the key. */
bool key_index_find(const KeyIndex *index, uint32_t key, uint32_t *ret);
