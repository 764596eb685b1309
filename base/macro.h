/* Scope-bound cleanup, visible hand-over, and a few arithmetic helpers. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))
#define _unused_ __attribute__((unused))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define ARRAY_FOREACH(item, array)                                                                           \
    for (__typeof__(&(array)[0]) item = (array); item < (array) + ELEMENTSOF(array); item++)
#define CONTAINER_OF(pointer, Type, member) ((Type *)(void *)((char *)(pointer)-offsetof(Type, member)))

/* Each argument is evaluated once. The names are unique, so that calls can nest. */
#undef MIN
#undef MAX
#define MIN(a, b) CHOOSE(<, a, b, __COUNTER__)
#define MAX(a, b) CHOOSE(>, a, b, __COUNTER__)
#define CHOOSE(relation, a, b, n) CHOOSE_AS(relation, a, b, n)
#define CHOOSE_AS(relation, a, b, n)                                                                         \
    ({                                                                                                       \
        __typeof__((a) + (b)) first_##n = (a), second_##n = (b);                                             \
        first_##n relation second_##n ? first_##n : second_##n;                                              \
    })
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

#define TAKE_PTR(pointer)                                                                                    \
    ({                                                                                                       \
        __typeof__(pointer) taken_ = (pointer);                                                              \
        (pointer) = NULL;                                                                                    \
        taken_;                                                                                              \
    })

#define TAKE_FD(fd)                                                                                          \
    ({                                                                                                       \
        int taken_ = (fd);                                                                                   \
        (fd) = -1;                                                                                           \
        taken_;                                                                                              \
    })

/* Defines destructor##p, for _cleanup_() on a variable of the given pointer type. */
#define DEFINE_CLEANUP(Pointer, destructor)                                                                  \
    static inline _unused_ void destructor##p(Pointer *pointer) {                                            \
        if (*pointer)                                                                                        \
            destructor(*pointer);                                                                            \
    }                                                                                                        \
    struct allow_trailing_semicolon

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

/* Closes *fd if it is open and marks it closed. Leaves errno alone. */
static inline void closep(int *fd) {
    int saved_errno = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved_errno;
}

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Returns what follows the prefix, or NULL. */
static inline const char *startswith(const char *text, const char *prefix) {
    size_t size = strlen(prefix);

    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

static inline bool endswith(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);

    return size >= suffix_size && streq(text + size - suffix_size, suffix);
}
