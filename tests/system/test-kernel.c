/* Kernel code that comes and goes. */
#include "tests/system/harness/filter.h"
#include "tests/system/harness/harness.h"

static uint64_t samples_in(const Folded *folded, const char *name) {
    return folded_with_text(folded, text_of("_%s_[k]", name))->samples;
}

TEST_BOTH(kernel, bpf_programs_that_take_each_others_place_keep_their_names) {
    const char *id = session_start(ROOT, "--all", "-F", "999");

    for (int i = 0; i < 10; i++) {
        filter_run_and_unload(filter_load(text_of("brief%d", getpid())), 10);
        filter_run_and_unload(filter_load(text_of("long%d", getpid())), 30);
    }

    const Folded *folded = session_stop(ROOT, id);
    uint64_t n_brief = samples_in(folded, text_of("brief%d", getpid())),
             n_long = samples_in(folded, text_of("long%d", getpid()));

    cr_expect(n_brief >= 60 && n_long >= 2 * n_brief, "%" PRIu64 " and %" PRIu64 " samples, not 100 and 300",
              n_brief, n_long);
}

TEST_BOTH(kernel, bpf_program_from_before_the_daemon_has_its_name) {
    int fd = filter_load("earlier");

    if (!strstr(read_whole("/proc/sys/net/core/bpf_jit_kallsyms", NULL), "1"))
        cr_skip_test("This kernel does not list BPF programs in kallsyms.");
    daemon_restart("");

    const char *id = session_start(ROOT, "--pid", text_of("%d", getpid()), "--no-children");

    filter_run_and_unload(fd, RUN_MS);
    cr_expect_geq(samples_in(session_stop(ROOT, id), "earlier"), RUN_MIN_SAMPLES);
}
