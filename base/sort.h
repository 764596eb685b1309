/* A stable radix sort, for vectors so long that qsort() would be most of the work, and a search in what is
 * sorted. They are inline so that each caller gets code for its own size of row. */
#pragma once

#include "base/vec.h"

#define RADIX_BITS 11
#define RADIX (1 << RADIX_BITS)

/* The member is a uint32_t or a uint64_t. */
#define ROW_LAYOUT(vec, member)                                                                              \
    ((RowLayout){sizeof(*(vec)->items), offsetof(__typeof__(*(vec)->items), member),                         \
                 sizeof((vec)->items->member)})

/* Sorts fewer than 2^32 rows. Returns 0 or -ENOMEM. */
#define VEC_SORT_BY(vec, member) radix_sort((AnyVec *)(vec), ROW_LAYOUT(vec, member))
/* How many of the sorted rows have a member of at most this. */
#define VEC_COUNT_UP_TO(vec, member, key) count_up_to((const AnyVec *)(vec), ROW_LAYOUT(vec, member), (key))

typedef struct RowLayout {
    size_t size, key_offset, key_size;
} RowLayout;

static inline uint64_t row_key(const char *rows, size_t i, RowLayout layout) {
    const void *key = rows + i * layout.size + layout.key_offset;

    return layout.key_size == sizeof(uint32_t) ? *(const uint32_t *)key : *(const uint64_t *)key;
}

static inline size_t count_up_to(const AnyVec *vec, RowLayout layout, uint64_t key) {
    size_t low = 0, high = vec->n;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (row_key(vec->items, middle, layout) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline void radix_pass(const char *from, char *to, size_t n, RowLayout layout, unsigned shift) {
    uint32_t places[RADIX + 1] = {};

    for (size_t i = 0; i < n; i++)
        places[(row_key(from, i, layout) >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < n; i++)
        memcpy(to + places[(row_key(from, i, layout) >> shift) % RADIX]++ * layout.size,
               from + i * layout.size, layout.size);
}

static inline __attribute__((always_inline)) int radix_sort(AnyVec *vec, RowLayout layout) {
    uint64_t varying_bits = 0;
    bool is_sorted = true;

    for (size_t i = 1; i < vec->n; i++) {
        uint64_t before = row_key(vec->items, i - 1, layout), key = row_key(vec->items, i, layout);

        varying_bits |= before ^ key;
        is_sorted &= before <= key;
    }
    if (is_sorted)
        return 0;

    void *spare = calloc(vec->n, layout.size);
    if (!spare)
        return -ENOMEM;
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += RADIX_BITS) {
        void *unsorted = vec->items;

        radix_pass(unsorted, spare, vec->n, layout, shift);
        vec->items = spare;
        spare = unsorted;
    }
    vec->capacity = vec->n;
    free(spare);
    return 0;
}
