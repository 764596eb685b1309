/* Targets by unit, cgroup, name and user, which include processes that start later. */
#include "tests/system/harness/cgroup.h"
#include "tests/system/harness/harness.h"

#define SHORT_MS 100
#define SHORT_MIN_SAMPLES 40

static void check_sees_only_first(User user, const char *id, Workload *plain, Workload *qsort) {
    workload_run(plain);
    workload_run(qsort);

    const Folded *folded = session_stop(user, id);

    check_chain(folded, "work_spin", SHORT_MIN_SAMPLES, PLAIN_CHAIN);
    check_absent(folded, "work_qsort");
}

/* A name that no other running test has. */
static const char *api_unit(void) {
    return text_of("api%d", getpid());
}

static void check_selects_api(const char *option, const char *value) {
    const char *api = cgroup_make(text_of("%s.service/worker", api_unit()));
    const char *other = cgroup_make(text_of("%s.service2", api_unit()));
    const char *id = session_start(ALICE, option, value);

    check_sees_only_first(ALICE, id, workload_start_in(api, ALICE, "plain", SHORT_MS),
                          workload_start_in(other, ALICE, "qsort", SHORT_MS));
}

TEST_BOTH(selectors, unit_without_a_type_is_a_service) {
    check_selects_api("--unit", api_unit());
}

TEST_BOTH(selectors, cgroup_includes_those_below_but_not_a_longer_name) {
    check_selects_api("--cgroup", text_of("/%s/%s.service/", cgroup_slice(), api_unit()));
}

TEST_BOTH(selectors, comm_takes_a_name_longer_than_the_kernel_keeps) {
    const char *path = workload_install_renamed("a-rather-long-program-name", "work_plain");
    const char *id = session_start(ALICE, "--comm", "a-rather-long-program-name");

    check_sees_only_first(ALICE, id, workload_start_program(ALICE, path, "plain", SHORT_MS),
                          workload_start(ALICE, "qsort", SHORT_MS));
}

TEST_BOTH(selectors, uid_picks_one_user_for_root) {
    const char *id = session_start(ROOT, "--uid", text_of("%u", user_id(BOB)));

    check_sees_only_first(ROOT, id, workload_start(BOB, "plain", SHORT_MS),
                          workload_start(ALICE, "qsort", SHORT_MS));
}

TEST_BOTH(selectors, kinds_narrow_each_other) {
    const char *cgroup = cgroup_make("both.service");
    const char *id = session_start(ROOT, "--unit", cgroup_slice(), "--uid", text_of("%u", user_id(BOB)));

    check_sees_only_first(ROOT, id, workload_start_in(cgroup, BOB, "plain", SHORT_MS),
                          workload_start_in(cgroup, ALICE, "qsort", SHORT_MS));
}

TEST_BOTH(selectors, profile_carries_the_cgroup_and_the_innermost_unit) {
    const char *cgroup = cgroup_make("user@7.service/app.slice/editor.service/not-a.service");
    Workload *workload = workload_start_in(cgroup, ALICE, "plain", SHORT_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);

    workload_run(workload);

    const Profile *profile = session_stop_json(ALICE, id);

    cr_assert_eq(profile->processes.n, 1);
    cr_expect_str_eq(profile_string(profile, profile->processes.items->cgroup), cgroup);
    cr_expect_str_eq(profile_string(profile, profile->processes.items->unit), "editor.service");
}
