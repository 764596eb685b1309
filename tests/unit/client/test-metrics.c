#include <criterion/criterion.h>

#include "client/format/metrics.h"

static void expect_metrics(const char *status_text, const char *expected, const char *absent) {
    _cleanup_(json_object_putp) json_object *status = json_tokener_parse(status_text);
    _cleanup_(buffer_deinit) Buffer out = {};

    cr_assert(status);
    metrics_put(&out, status);
    cr_expect(strstr(buffer_text(&out), expected), "No %s in %s", expected, buffer_text(&out));
    cr_expect(!absent || !strstr(buffer_text(&out), absent), "%s in %s", absent, buffer_text(&out));
}

Test(metrics, times_are_in_exact_seconds) {
    expect_metrics("{'cost': {'cpu_us': 12000034}}",
                   "# TYPE profd_cpu_seconds_total counter\nprofd_cpu_seconds_total 12.000034\n", NULL);
}

Test(metrics, losses_are_one_counter_with_a_label_for_the_cause) {
    expect_metrics("{'losses': {'a': 0, 'b': 9007199254740993}}",
                   "# TYPE profd_losses_total counter\n"
                   "profd_losses_total{cause=\"a\"} 0\n"
                   "profd_losses_total{cause=\"b\"} 9007199254740993\n",
                   NULL);
}

Test(metrics, lists_are_counted_and_truth_is_one) {
    expect_metrics("{'problems': ['x', 'y']}", "# TYPE profd_problems gauge\nprofd_problems 2\n", NULL);
    expect_metrics("{'model': {'seeded': true}}", "\nprofd_model_seeded 1\n", NULL);
}

Test(metrics, label_values_are_escaped) {
    expect_metrics("{'version': 'a\\\"b\\\\c\\nd\\u001b', 'sampler': 'bpf'}",
                   "\nprofd_info{version=\"a\\\"b\\\\c\\nd?\",sampler=\"bpf\"} 1\n", NULL);
}

Test(metrics, what_the_daemon_did_not_send_is_left_out) {
    expect_metrics("{'cost': {'helpers': 0}, 'losses': 3}", "\nprofd_helpers 0\n", "profd_memory_bytes");
}

Test(metrics, the_recorder_is_in_one_of_its_states) {
    expect_metrics("{'recorder': {'state': 'paused'}}",
                   "profd_recorder_state{state=\"recording\"} 0\nprofd_recorder_state{state=\"paused\"} 1\n",
                   "profd_recorder_oldest");
}
