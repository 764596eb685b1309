/* The verbs around a session, and the forms of its result. */
#include "tests/system/harness/harness.h"

/* Starts a session, and gives it one run of the plain chain. */
static const char *session_with_samples(Workload *workload) {
    const char *id = session_start(ALICE, "--pid", workload->pid);

    workload_run(workload);
    return id;
}

TEST_BOTH(sessions, dump_gives_the_profile_so_far_and_sampling_goes_on) {
    Workload *workload = workload_start(ALICE, "plain", RUN_MS);
    const char *id = session_with_samples(workload);
    const Folded *early = folded_printed(profctl(ALICE, "dump", id, "--format", "folded"));

    check_chain(early, "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
    workload_run(workload);
    check_chain(session_stop(ALICE, id), "work_spin", early->samples + RUN_MIN_SAMPLES, PLAIN_CHAIN);
}

TEST_DAEMON(sessions, list_shows_a_session_to_its_owner_until_it_stops) {
    Workload *workload = workload_start(ALICE, "plain", RUN_MS);
    const char *id = session_with_samples(workload);

    session_await_samples(ALICE, id, RUN_MIN_SAMPLES);
    cr_expect_eq(json_get_u64(session_describe(ALICE, id), "uid"), user_id(ALICE));
    check_contains(check_ok(profctl(ALICE, "list"))->out, workload->pid);
    cr_expect_eq(json_length(session_list(BOB)), 0);
    session_stop(ALICE, id);
    cr_expect_eq(json_length(session_list(ALICE)), 0);
}

TEST_BOTH(sessions, status_shows_the_sampler_and_the_callers_sessions) {
    session_start(ALICE, "--pid", workload_start(ALICE, "plain", RUN_MS)->pid);

    json_object *status = daemon_status(ALICE);

    cr_expect_str_eq(json_get_string(status, "sampler"), daemon_sampler());
    cr_expect_eq(json_get_u64(status, "sessions"), 1);
    cr_expect_gt(json_get_u64(json_get(status, "rings"), "sample_bytes"), 0);
    cr_expect_not(json_get_bool(status, "admin"));
    cr_expect(json_get_bool(daemon_status(ROOT), "admin"));
    cr_expect_eq(json_get_u64(daemon_status(BOB), "sessions"), 0);
    check_contains(check_ok(profctl(ALICE, "status"))->out, daemon_sampler());
}

TEST_DAEMON(sessions, name_stands_for_the_id_and_is_unique) {
    Workload *workload = workload_start(ALICE, "plain", RUN_MS);
    const char *other = session_start(ALICE, "--pid", workload->pid);

    session_start(ALICE, "--pid", workload->pid, "--name", "nightly");
    check_refusal(profctl(ALICE, "start", "--pid", workload->pid, "--name", "nightly"), 1, "nightly");
    check_contains(check_ok(profctl(ALICE, "list"))->out, "nightly");
    session_stop(ALICE, "nightly");
    cr_expect_eq(json_length(session_list(ALICE)), 1);
    cr_expect_str_eq(session_await_any(ALICE), other);
}

TEST_DAEMON(sessions, stop_prints_a_report_and_its_totals) {
    session_with_samples(workload_start(ALICE, "plain", RUN_MS));

    Process *stop = check_ok(profctl(ALICE, "stop"));

    check_contains(stop->out, "work_spin");
    check_contains(stop->out, "work_plain");
    check_contains(stop->err, "samples");
    cr_expect_null(strchr(stop->out, '\033'), "Colour without a terminal");
}

TEST_DAEMON(sessions, endings_choose_formats_that_agree) {
    session_with_samples(workload_start(ALICE, "plain", RUN_MS));
    check_ok(profctl(ALICE, "stop", "-o", "a.json", "-o", "a.folded", "-o", "a.txt"));

    const Folded *folded = folded_load(home_path(ALICE, "a.folded"));
    const Folded *converted = folded_printed(profctl(ALICE, "report", "-i", "a.json", "--format", "folded"));

    check_chain(folded_with_comm(folded, "workload"), "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
    cr_expect_eq(profile_totals(profile_load(home_path(ALICE, "a.json"))).samples, folded->samples);
    cr_expect_eq(converted->samples, folded->samples);
    check_contains(read_whole(home_path(ALICE, "a.txt"), NULL), "work_spin");
}

TEST_DAEMON(sessions, report_shows_the_last_profile_without_a_daemon) {
    const Folded *stopped = profile_scenario("plain");

    daemon_stop();

    const Folded *shown = folded_printed(profctl(ALICE, "report", "--format", "folded"));

    check_chain(shown, "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
    cr_expect_eq(shown->samples, stopped->samples);
}

TEST_DAEMON(sessions, failed_stop_keeps_the_data) {
    const char *id = session_with_samples(workload_start(ALICE, "plain", RUN_MS));

    check_refusal(profctl(ALICE, "stop", "-o", temp_path("closed.json")), 1, "closed.json");
    /* This one opens, and fails only once the profile has been delivered. */
    cr_assert_eq(symlink("/dev/full", home_path(ALICE, "full.json")), 0);
    check_refusal(profctl(ALICE, "stop", "-o", "full.json"), 1, "full.json");
    check_chain(session_stop(ALICE, id), "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
}
