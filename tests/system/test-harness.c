/* The harness itself: a fault here could let the other tests pass whatever the daemon does. */
#include "tests/system/harness/harness.h"

static bool matches(const char *stack, const char *pattern) {
    return folded_matching(folded_parse(text_of("comm;%s 1\n", stack)), pattern)->samples == 1;
}

TEST_NO_DAEMON(harness, patterns_match_exactly_the_own_frames) {
    cr_expect(matches("_start;a;b;main;work_a", FROM_MAIN "work_a"));
    cr_expect(matches("_start;a;main;b_[i];work_a;c_[i];d_[k];e_[k]", FROM_MAIN "work_a"));
    cr_expect(matches("work_a", "work_a;..."));
    cr_expect(matches("work_a;b;c;d_[k]", "work_a;..."));
    cr_expect_not(matches("_start;main;work_a", FROM_MAIN "work_a"));
    cr_expect_not(matches("_start;a;work_b;main;work_a", FROM_MAIN "work_a"));
    cr_expect_not(matches("_start;a;main;work_a;work_a", FROM_MAIN "work_a"));
    cr_expect_not(matches("[truncated];a;work_a", "*;work_a"));
    cr_expect_not(matches("work_a;b_[k]", "work_a;*"));
    cr_expect_not(matches("work_a;b_[k];c", "work_a"));
}

TEST_NO_DAEMON(harness, folded_stacks_are_counted) {
    const Folded *folded = folded_parse("a b;f(int, int);g 3\nc;[truncated];g 4\n");

    cr_expect(folded->samples == 7 && folded->truncated == 4);
    cr_expect_eq(folded_with_frame(folded, "f(int, int)")->samples, 3);
    cr_expect_eq(folded_with_comm(folded, "c")->samples, 4);
    cr_expect_eq(folded_parse("")->samples, 0);
}

TEST_NO_DAEMON(harness, commands_run_as_their_user_without_privileges) {
    Process *shell =
        run(BOB, "/bin/sh", "-c", "id -u; id -G; grep CapPrm /proc/$$/status; echo no >&2; exit 3");

    cr_expect_str_eq(shell->out, text_of("%u\n%u\nCapPrm:\t0000000000000000\n", user_id(BOB), user_id(BOB)));
    cr_expect_str_eq(shell->err, "no\n");
    check_status(shell, 3);
}

TEST_NO_DAEMON(harness, workloads_use_the_time_they_are_given) {
    Workload *workload =
        workload_start_program(ALICE, workload_install_renamed("a", "work_other"), "pair", 20);

    cr_expect_eq(access(text_of("/proc/%s/task/%s", workload->pid, workload->prepared_id), F_OK), 0);
    cr_expect_geq(workload_run(workload), 40000);
    workload_exit(workload);
}
