/* A library that the tests step through, with one function for each kind of frame. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline))

int subject_run(int n);
void subject_recurse(int depth, void (*callback)(void));
void subject_never_return(void (*callback)(void));

static OPAQUE int leaf(int n) {
    __asm__ volatile("" : "+r"(n));
    return n + 1;
}

static OPAQUE int early_return(int n) {
    return n < 3 ? n : leaf(n) * leaf(n + 1);
}

static OPAQUE int by_table(int n) {
    switch (leaf(n)) {
    case 1:
        return leaf(n) + 3;
    case 2:
        return early_return(n) * 5;
    case 3:
        return leaf(leaf(n)) - n;
    case 4:
        return early_return(n + 2);
    case 5:
        return 17;
    case 6:
        return leaf(7) ^ n;
    default:
        if (n < 0)
            abort();
        return 0;
    }
}

static OPAQUE int variable_size(int n) {
    volatile char *bytes = __builtin_alloca(n + 1);

    bytes[n] = 1;
    return leaf(bytes[n]) + bytes[n];
}

/* With a variable size as well, gcc finds the CFA through a register that it then saves on the stack. */
static OPAQUE int realigned(int n) {
    _Alignas(64) volatile int aligned = n;
#ifndef WITHOUT_CFI
    volatile char *bytes = __builtin_alloca(n + 1);

    bytes[n] = 1;
    aligned += bytes[n];
#endif
    return variable_size(aligned) + aligned;
}

/* On arm64, too large for one instruction to make room. */
static OPAQUE int large(int n) {
    volatile char bytes[5000];

    bytes[n] = 1;
    return leaf(bytes[n]) + bytes[n];
}

static int compare(const void *a, const void *b) {
    return leaf(*(const int *)a) - leaf(*(const int *)b);
}

static OPAQUE int through_libc(int n) {
    int numbers[] = {n, 3, 1};
    struct timespec time;

    qsort(numbers, 3, sizeof(numbers[0]), compare);
    clock_gettime(CLOCK_MONOTONIC, &time);
    return numbers[0] + (getppid() < 0);
}

int subject_run(int n) {
    int sum = 0;

    for (int i = 0; i < n; i++)
        sum += by_table(i) + early_return(i);
    return sum + realigned(n) + large(n) + through_libc(n) + through_libc(sum);
}

static OPAQUE void recurse(int depth, void (*callback)(void)) {
    if (depth > 0)
        recurse(depth - 1, callback);
    else
        callback();
    __asm__ volatile("");
}

void subject_recurse(int depth, void (*callback)(void)) {
    recurse(depth, callback);
    __asm__ volatile("");
}

void subject_never_return(void (*callback)(void)) {
    callback();
    __builtin_unreachable();
}
