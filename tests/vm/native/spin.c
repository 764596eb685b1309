/* Burns CPU under a known stack: for the given number of milliseconds, or for ever. */
#include <stdlib.h>
#include <time.h>

#define ROUNDS 200000

static __attribute__((noinline)) void spin_inner(void) {
    for (volatile unsigned i = 0; i < ROUNDS; i++)
        continue;
}

static __attribute__((noinline)) void spin_outer(long ms) {
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); ms == 0 || clock() < end;)
        spin_inner();
}

int main(int argc, char **argv) {
    spin_outer(argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    return 0;
}
