#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "tests/system/harness/filter.h"
#include "tests/system/harness/fixture.h"

#define PROGRAM_STEPS 3000

int filter_load(const char *name) {
    struct bpf_insn code[PROGRAM_STEPS];
    union bpf_attr attributes = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                 .insn_cnt = PROGRAM_STEPS,
                                 .insns = (uintptr_t)code,
                                 .license = (uintptr_t) "MIT"};

    ARRAY_FOREACH(step, code)
        *step = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 7};
    code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
    code[PROGRAM_STEPS - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    text_copy(attributes.prog_name, sizeof(attributes.prog_name), name);

    int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attributes, sizeof(attributes));
    if (fd < 0)
        cr_skip_test("Cannot load a BPF program: %s", strerror(errno));
    return fd;
}

void filter_run_and_unload(int fd, unsigned cpu_ms) {
    uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ms * NS_PER_MS;
    char packet[64] = {};

    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        union bpf_attr attributes = {
            .test = {
                .prog_fd = fd, .data_in = (uintptr_t)packet, .data_size_in = sizeof(packet), .repeat = 200}};
        CHECK(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attributes, sizeof(attributes)) == 0,
              "Cannot run the program: %m");
    }
    close(fd);
}
