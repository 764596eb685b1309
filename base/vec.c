#include "base/vec.h"

int any_vec_grow(AnyVec *vec, size_t n_more, size_t item_size) {
    size_t needed;

    if (__builtin_add_overflow(vec->n, n_more, &needed))
        return -ENOMEM;

    size_t capacity = MAX(needed, vec->capacity + vec->capacity / 2 + 4);
    void *items = reallocarray(vec->items, capacity, item_size);
    if (!items)
        return -ENOMEM;
    vec->items = items;
    vec->capacity = capacity;
    return 0;
}

int string_vec_push(StringVec *vec, const char *text) {
    char *copy = strdup(text);

    if (!copy || VEC_PUSH(vec, copy) < 0) {
        free(copy);
        return -ENOMEM;
    }
    return 0;
}

void string_vec_deinit(StringVec *vec) {
    VEC_FOREACH(text, vec)
        free(*text);
    vec_deinit(vec);
}

bool u32_vec_contains(const U32Vec *vec, uint32_t value) {
    VEC_FOREACH(item, vec)
        if (*item == value)
            return true;
    return false;
}

int compare_u32(const void *a, const void *b) {
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

int compare_u64(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
