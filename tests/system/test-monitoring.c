/* What monitoring systems read: status --check and status --format prometheus. */
#include <regex.h>

#include "tests/system/harness/harness.h"

#define METRIC_NAME "profd_[a-z_]+"
#define METRIC_LABEL "[a-z]+=\"[^\"]*\""
#define METRIC_LINE                                                                                          \
    "^(# HELP " METRIC_NAME " .+|# TYPE " METRIC_NAME " (gauge|counter)|" METRIC_NAME "(\\{" METRIC_LABEL    \
    "(," METRIC_LABEL ")*\\})? [0-9]+(\\.[0-9]+)?)$"

TEST_BOTH(monitoring, metrics_are_well_formed_and_name_the_sampler_and_every_loss) {
    const char *out = check_ok(profctl(ALICE, "status", "--format", "prometheus"))->out;
    _cleanup_(regfree) regex_t form;

    CHECK(regcomp(&form, METRIC_LINE, REG_EXTENDED | REG_NOSUB) == 0, "Bad pattern");
    cr_expect(endswith(out, "\n"));
    for (char *rest = text_of("%s", out), *line; *(line = strsep(&rest, "\n") ?: text_of("%s", ""));)
        cr_expect_eq(regexec(&form, line, 0, NULL, 0), 0, "Malformed: %s", line);

    check_contains(out, text_of("sampler=\"%s\"} 1\n", daemon_sampler()));
    check_contains(out, text_of("\nprofd_cpus %ld\n", sysconf(_SC_NPROCESSORS_ONLN)));
    json_object *losses = json_get(daemon_status(ALICE), "losses");
    json_object_object_foreach(losses, cause, n) {
        (void)n;
        check_contains(out, text_of("\nprofd_losses_total{cause=\"%s\"} ", cause));
    }
}

TEST_DAEMON(monitoring, check_is_silent_until_there_is_a_problem) {
    Process *healthy = check_ok(profctl(ALICE, "status", "--check"));

    cr_expect_str_empty(healthy->out);
    cr_expect_str_empty(healthy->err);

    write_text(temp_path("profd.conf"), "Nonsense\n");
    kill(daemon_process()->pid, SIGHUP);
    AWAIT(json_length(json_get(daemon_status(ALICE), "problems")), "the reload to fail");
    check_refusal(profctl(ALICE, "status", "--check"), 1, "reload");
    check_contains(check_ok(profctl(ALICE, "status"))->out, "reload");
    check_contains(check_status(profctl(ALICE, "status", "--check", "--format", "prometheus"), 1)->out,
                   "\nprofd_problems 1\n");
}

TEST_NO_DAEMON(monitoring, check_fails_without_a_daemon) {
    check_refusal(profctl(ALICE, "--socket", temp_path("absent"), "status", "--check"), 1, "absent");
}

TEST_DAEMON(monitoring, status_and_profiles_each_refuse_the_formats_of_the_other) {
    check_refusal(profctl(ALICE, "status", "--format", "folded"), 1, "prometheus");
    check_refusal(profctl(ALICE, "report", "--format", "prometheus"), 1, "folded");
    check_refusal(profctl(ALICE, "status", "--json", "--format", "prometheus"), 1, "--json");
}
