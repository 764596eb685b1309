/* Kernel code that comes and goes. */
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "tests/system/harness/harness.h"

#define PROGRAM_STEPS 3000

/* A socket filter that only computes. */
static int program_load(const char *name) {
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

static void program_run_and_unload(int fd, unsigned cpu_ms) {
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

static uint64_t samples_in(const Folded *folded, const char *name) {
    return folded_with_text(folded, text_of("_%s_[k]", name))->samples;
}

TEST_BOTH(kernel, bpf_programs_that_take_each_others_place_keep_their_names) {
    const char *id = session_start(ROOT, "--all", "-F", "999");

    for (int i = 0; i < 10; i++) {
        program_run_and_unload(program_load(text_of("brief%d", getpid())), 10);
        program_run_and_unload(program_load(text_of("long%d", getpid())), 30);
    }

    const Folded *folded = session_stop(ROOT, id);
    uint64_t n_brief = samples_in(folded, text_of("brief%d", getpid())),
             n_long = samples_in(folded, text_of("long%d", getpid()));

    cr_expect(n_brief >= 60 && n_long >= 2 * n_brief, "%" PRIu64 " and %" PRIu64 " samples, not 100 and 300",
              n_brief, n_long);
}

TEST_BOTH(kernel, bpf_program_from_before_the_daemon_has_its_name) {
    int fd = program_load("earlier");

    if (!strstr(read_whole("/proc/sys/net/core/bpf_jit_kallsyms", NULL), "1"))
        cr_skip_test("This kernel does not list BPF programs in kallsyms.");
    daemon_restart("");

    const char *id = session_start(ROOT, "--pid", text_of("%d", getpid()), "--no-children");

    program_run_and_unload(fd, RUN_MS);
    cr_expect_geq(samples_in(session_stop(ROOT, id), "earlier"), RUN_MIN_SAMPLES);
}
