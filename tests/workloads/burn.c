/* What all scenarios share. */
#include "tests/workloads/workload.h"

/* Long enough that its prologue and the look at the clock get next to no samples. */
#define SPIN_ROUNDS 400000

static FRAME void work_spin(void) {
    for (volatile unsigned i = 0; i < SPIN_ROUNDS; i++)
        continue;
}

FRAME void work_burn(unsigned ms) {
    for (uint64_t end_ns = cpu_deadline(ms); cpu_is_before(end_ns);)
        work_spin();
}

void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "workload: failed to %s: %m\n", what);
    _exit(EXIT_FAILURE);
}
