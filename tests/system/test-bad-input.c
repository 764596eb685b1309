/* Bad input gets one line that names the cause, and exit status 1. */
#include "tests/system/harness/harness.h"

static const char *idle_pid(User user) {
    return workload_start(user, "plain", RUN_MS)->pid;
}

TEST_DAEMON(bad_input, pid_or_tid_that_does_not_exist_is_refused) {
    const char *dead = pid_of(run(ALICE, "/bin/true"));

    check_refusal(profctl(ALICE, "start", "--pid", dead), 1, dead);
    check_refusal(profctl(ALICE, "start", "--tid", dead), 1, dead);
    check_refusal(profctl(ALICE, "record", "--pid", dead), 1, dead);
    check_refusal(profctl(ALICE, "start", "--pid", "twelve"), 1, "twelve");
    cr_expect_eq(json_length(session_list(ALICE)), 0);
}

TEST_BOTH(bad_input, pid_or_tid_of_another_user_is_refused) {
    const char *pid = idle_pid(BOB);

    check_refusal(profctl(ALICE, "start", "--pid", pid), 1, pid);
    check_refusal(profctl(ALICE, "start", "--tid", pid), 1, pid);
    cr_expect_eq(json_length(session_list(ALICE)), 0);
}

TEST_DAEMON(bad_input, frequency_out_of_range_is_refused) {
    const char *pid = idle_pid(ALICE);

    check_refusal(profctl(ALICE, "start", "--pid", pid, "-F", "0"), 1, "frequency");
    check_refusal(profctl(ALICE, "start", "--pid", pid, "-F", "fast"), 1, "fast");
    check_refusal(profctl(ALICE, "start", "--pid", pid, "-F", "2001"), 1, "2000");
    session_start(ALICE, "--pid", pid, "-F", "2000");
}

TEST_DAEMON(bad_input, frequency_limit_follows_the_config) {
    daemon_restart("[Access]\nMaxUserFrequency=1234");
    check_refusal(profctl(ALICE, "start", "--pid", idle_pid(ALICE), "-F", "1235"), 1, "1234");
}

TEST_DAEMON(bad_input, malformed_options_are_refused) {
    check_refusal(profctl(ALICE, "start"), 1, "--pid");
    check_refusal(profctl(ALICE, "start", "--all", "--duration", "soon"), 1, "soon");
    check_refusal(profctl(ALICE, "start", "--cpu", "8000"), 1, "8000");
    check_refusal(profctl(ALICE, "start", "--all", "--no-such-option"), 1, "no-such-option");
    check_refusal(profctl(ALICE, "frobnicate"), 1, "frobnicate");
}

TEST_NO_DAEMON(bad_input, missing_daemon_is_named_by_its_socket) {
    check_refusal(profctl(ALICE, "start", "--all"), 1, daemon_socket());
    check_refusal(profctl(ALICE, "--socket", temp_path("other.sock"), "status"), 1, "other.sock");
    check_refusal(profctl(ALICE, "record", "--", "true"), 125, daemon_socket());
}

TEST_DAEMON(bad_input, unwritable_output_is_refused_before_recording) {
    check_refusal(profctl(ALICE, "record", "--pid", idle_pid(ALICE), "-o", "missing/a.json"), 1,
                  "missing/a.json");
}

TEST_DAEMON(bad_input, stop_needs_exactly_one_session_to_mean) {
    check_refusal(profctl(ALICE, "stop"), 1, "session");
    session_start(ALICE, "--all");
    check_refusal(profctl(ALICE, "stop", "unheard-of"), 1, "unheard-of");
    session_start(ALICE, "--all");
    check_refusal(profctl(ALICE, "stop"), 1, "session");
    cr_expect_eq(json_length(session_list(ALICE)), 2);
}

TEST_DAEMON(bad_input, session_of_another_user_is_out_of_reach) {
    const char *id = session_start(BOB, "--all");

    check_refusal(profctl(ALICE, "dump", id), 1, "session");
    check_refusal(profctl(ALICE, "stop", id), 1, "session");
    cr_expect_null(json_get(session_describe(BOB, id), "ended"));
}

/* On some hosts not even root may look into it. */
TEST_DAEMON(bad_input, init_is_another_users_process_not_a_missing_one) {
    check_refusal(profctl(ALICE, "start", "--pid", "1"), 1, "another user");
}
