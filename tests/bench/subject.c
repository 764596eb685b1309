/* subject KIND N: makes N of something for the daemon to keep track of. Then it says "ready" on stderr, and
 * sleeps with all that it has made until SIGTERM, which it passes on to the group that it leads. Only "execs"
 * exits instead. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/parse.h"

/* Two samples at 10 kHz. */
#define BURST_NS (200 * NS_PER_US)
#define N_MAPPERS 4
#define PATH_BITS 24

static void require(bool condition, const char *call) {
    if (!condition) {
        perror(call);
        exit(EXIT_FAILURE);
    }
}

static __attribute__((noreturn)) void sleep_for_ever(void) {
    for (;;)
        pause();
}

static void burst(uint32_t unused) {
    for (uint64_t end_ns = monotonic_ns() + BURST_NS; monotonic_ns() < end_ns;)
        for (volatile unsigned i = 0; i < 1000; i++)
            continue;
}

/* Returns when the child has done its work and gone to sleep. */
static void leave_child(void (*work)(uint32_t), uint32_t n) {
    int done[2];
    char nothing;

    require(pipe(done) == 0, "pipe");
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid == 0) {
        work(n);
        close(done[1]);
        sleep_for_ever();
    }
    close(done[1]);
    require(read(done[0], &nothing, 1) == 0, "read");
    close(done[0]);
}

static void make_processes(uint32_t n) {
    for (uint32_t i = 0; i < n; i++)
        leave_child(burst, 0);
}

/* Neighbours cannot merge, since their offsets are equal. */
static void map_pages(uint32_t n) {
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    require(fd >= 0, "open");
    for (uint32_t i = 0; i < n; i++)
        require(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED, "mmap");
    close(fd);
    burst(0);
}

/* The kernel allows one process 65,530. */
static void make_mappings(uint32_t n) {
    for (unsigned i = 0; i < N_MAPPERS; i++)
        leave_child(map_pages, n / N_MAPPERS);
}

/* Each bit of the path chooses between two call sites, which the stores after them keep apart. */
static __attribute__((noinline)) void branch(uint32_t path, unsigned depth) {
    volatile uint32_t turns[2];

    if (depth == 0)
        burst(0);
    else if (path & 1) {
        branch(path >> 1, depth - 1);
        turns[1] = turns[0] = path;
    } else {
        branch(path >> 1, depth - 1);
        turns[0] = depth;
    }
}

static void make_stacks(uint32_t n) {
    for (uint32_t path = 0; path < n; path++)
        branch(path, PATH_BITS);
}

static void run_execs(uint32_t n) {
    for (uint32_t i = 0; i < n; i++) {
        pid_t pid = fork();
        int status;

        if (pid == 0) {
            execl("/bin/true", "true", NULL);
            _exit(EXIT_FAILURE);
        }
        require(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0, "/bin/true");
    }
    exit(EXIT_SUCCESS);
}

/* Thousands of children take a while to end, which must not fall into the next measurement. */
static int linger(void) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    fputs("ready\n", stderr);
    while (sigwaitinfo(&signals, NULL) < 0)
        continue;
    killpg(getpid(), SIGTERM);
    while (wait(NULL) > 0)
        continue;
    return EXIT_SUCCESS;
}

static const struct {
    const char *name;
    void (*make)(uint32_t n);
} kinds[] = {
    {"processes", make_processes},
    {"mappings", make_mappings},
    {"stacks", make_stacks},
    {"execs", run_execs},
};

int main(int argc, char **argv) {
    uint32_t n;

    for (size_t i = 0; argc == 3 && i < ELEMENTSOF(kinds); i++)
        if (strcmp(argv[1], kinds[i].name) == 0 && parse_u32(argv[2], 1, 1 << PATH_BITS, &n) >= 0) {
            kinds[i].make(n);
            return linger();
        }
    fputs("Usage: subject processes|mappings|stacks|execs N\n", stderr);
    return EXIT_FAILURE;
}
