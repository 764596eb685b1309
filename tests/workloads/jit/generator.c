/* Generates two functions, the outer of which calls the inner, prints their addresses, and calls the outer
 * until it is ended. Writing a perf map is left to the test. */
#include <inttypes.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

#define INNER_OFFSET 64

/* The inner one is all prologue and epilogue, so that samples fall there. */
#if defined(__x86_64__)
static const uint8_t outer[] = {
    0x55, 0x48, 0x89, 0xe5,       /* push %rbp; mov %rsp, %rbp */
    0xb9, 0x00, 0x00, 0x01, 0x00, /* mov $65536, %ecx */
    0xe8, 0x32, 0x00, 0x00, 0x00, /* 1: call inner */
    0xff, 0xc9, 0x75, 0xf7,       /* dec %ecx; jnz 1b */
    0x5d, 0xc3,                   /* pop %rbp; ret */
};
static const uint8_t inner[] = {0x55, 0x48, 0x89, 0xe5, 0x5d, 0xc3};
#elif defined(__aarch64__)
static const uint32_t outer[] = {
    0xa9bf7bfd, 0x910003fd, /* stp x29, x30, [sp, -16]!; mov x29, sp */
    0x9400000e,             /* bl inner */
    0xa8c17bfd, 0xd65f03c0, /* ldp x29, x30, [sp], 16; ret */
};
static const uint32_t inner[] = {
    0xa9bf7bfd, 0x910003fd, /* as above */
    0xd2a00020,             /* mov x0, 65536 */
    0xf1000400, 0x54ffffe1, /* 1: subs x0, x0, 1; b.ne 1b */
    0xa8c17bfd, 0xd65f03c0,
};
#endif

static FRAME void work_enter(void (*generated)(void)) {
    generated();
}

int main(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (code == MAP_FAILED)
        return EXIT_FAILURE;
    memcpy(code, outer, sizeof(outer));
    memcpy(code + INNER_OFFSET, inner, sizeof(inner));
    __builtin___clear_cache(code, code + INNER_OFFSET + sizeof(inner));
    printf("%" PRIxPTR "\n%" PRIxPTR "\n", (uintptr_t)code, (uintptr_t)code + INNER_OFFSET);
    fflush(stdout);
    for (;;)
        work_enter((void (*)(void))code);
}
