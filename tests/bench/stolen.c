/* stolen MILLISECONDS: spins on the clock under a deep stack, and prints the nanoseconds that interrupts
 * took. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/parse.h"

#define N_FRAMES 32
#define FRAME_BYTES 128
/* A shorter pause is the loop itself, and a longer one is another task's turn. */
#define PAUSE_MIN_NS 500
#define PAUSE_MAX_NS (100 * NS_PER_US)

static uint64_t spin(uint64_t duration_ns) {
    uint64_t stolen_ns = 0, last_ns = monotonic_ns();

    for (uint64_t spun_ns = 0; spun_ns < duration_ns;) {
        uint64_t pause_ns = monotonic_ns() - last_ns;

        last_ns += pause_ns;
        if (pause_ns > PAUSE_MAX_NS)
            continue;
        spun_ns += pause_ns;
        stolen_ns += pause_ns >= PAUSE_MIN_NS ? pause_ns : 0;
    }
    return stolen_ns;
}

/* The read after the call keeps the frame. */
static __attribute__((noinline)) uint64_t descend(unsigned depth, uint64_t duration_ns) {
    volatile uint8_t frame[FRAME_BYTES] = {};
    uint64_t stolen_ns = depth > 1 ? descend(depth - 1, duration_ns) : spin(duration_ns);

    return stolen_ns + frame[depth];
}

int main(int argc, char **argv) {
    uint64_t duration_ms;

    if (argc != 2 || parse_u64(argv[1], 1, UINT32_MAX, &duration_ms) < 0) {
        fputs("Usage: stolen MILLISECONDS\n", stderr);
        return EXIT_FAILURE;
    }
    printf("%" PRIu64 "\n", descend(N_FRAMES, duration_ms * NS_PER_MS));
    return EXIT_SUCCESS;
}
