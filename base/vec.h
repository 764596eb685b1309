/* Typed growable arrays. A zeroed one is empty; growing one moves its items. */
#pragma once

#include "base/macro.h"

#define VEC(Type)                                                                                            \
    struct {                                                                                                 \
        Type *items;                                                                                         \
        size_t n, capacity;                                                                                  \
    }

/* What every VEC looks like, for code that is driven by tables. */
typedef struct __attribute__((may_alias)) AnyVec {
    void *items;
    size_t n, capacity;
} AnyVec;

int any_vec_grow(AnyVec *vec, size_t n_more, size_t item_size);

static inline int any_vec_reserve(AnyVec *vec, size_t n_more, size_t item_size) {
    return n_more <= vec->capacity - vec->n ? 0 : any_vec_grow(vec, n_more, item_size);
}

/* Also serves as _cleanup_(vec_deinit). */
static inline void vec_deinit(void *vec) {
    free(((AnyVec *)vec)->items);
    *(AnyVec *)vec = (AnyVec){};
}

/* Makes room for n_more further items. Returns 0 or -ENOMEM. */
#define VEC_RESERVE(vec, n_more) any_vec_reserve((AnyVec *)(vec), (n_more), sizeof(__typeof__(*(vec)->items)))

/* Appends a value. Returns 0 or -ENOMEM. */
#define VEC_PUSH(vec, ...)                                                                                   \
    (VEC_RESERVE(vec, 1) < 0 ? -ENOMEM : ((vec)->items[(vec)->n] = (__VA_ARGS__), (vec)->n++, 0))

#define VEC_FOREACH(item, vec)                                                                               \
    for (__typeof__(&*(vec)->items) item = (vec)->items; item && item < (vec)->items + (vec)->n; item++)

#define VEC_SORT(vec, compare)                                                                               \
    ((vec)->n > 1 ? qsort((vec)->items, (vec)->n, sizeof(__typeof__(*(vec)->items)), (compare)) : (void)0)

/* bsearch() in a sorted vector. */
#define VEC_SEARCH(vec, key, compare)                                                                        \
    ((vec)->n ? bsearch((key), (vec)->items, (vec)->n, sizeof(__typeof__(*(vec)->items)), (compare)) : NULL)

#define VEC_BYTES(vec) ((vec)->n * sizeof(__typeof__(*(vec)->items)))

typedef VEC(uint32_t) U32Vec;
typedef VEC(uint64_t) U64Vec;
typedef VEC(char *) StringVec;

/* Appends a copy of the text; string_vec_deinit() frees the copies. */
int string_vec_push(StringVec *vec, const char *text);
void string_vec_deinit(StringVec *vec);

bool u32_vec_contains(const U32Vec *vec, uint32_t value);

/* For VEC_SORT() and VEC_SEARCH(), also on rows that begin with such a number. */
int compare_u32(const void *a, const void *b);
int compare_u64(const void *a, const void *b);
