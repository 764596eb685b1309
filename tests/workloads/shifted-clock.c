/* For LD_PRELOAD: steps the wall clock of one process. $CLOCK_SHIFT names a symbolic link, whose target is
 * the number of seconds to add. It is read each time. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long shift_sec(void) {
    const char *path = getenv("CLOCK_SHIFT");
    char text[32] = "";
    int saved = errno;
    long seconds = path && readlink(path, text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) : 0;

    errno = saved;
    return seconds;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now) {
    int r = (int)syscall(SYS_clock_gettime, clock, now);

    if (r == 0 && clock == CLOCK_REALTIME)
        now->tv_sec += shift_sec();
    return r;
}
