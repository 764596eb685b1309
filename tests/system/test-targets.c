/* A session samples what was asked for, and nothing else. */
#include <sched.h>

#include "tests/system/harness/harness.h"

#define SHORT_MS 100
#define SHORT_MIN_SAMPLES 40

/* Runs three workloads, of which the session must see the first two. */
static void check_sees_two(const char *id, Workload *plain, Workload *qsort, Workload *realigned) {
    workload_run(plain);
    workload_run(qsort);
    workload_run(realigned);

    const Folded *folded = session_stop(ALICE, id);

    check_present(folded, "work_plain", SHORT_MIN_SAMPLES);
    check_present(folded, "work_qsort", SHORT_MIN_SAMPLES);
    check_absent(folded, "work_realigned");
}

TEST_BOTH(targets, pids_add_up_with_commas) {
    Workload *a = workload_start(ALICE, "plain", SHORT_MS), *b = workload_start(ALICE, "qsort", SHORT_MS);
    const char *id = session_start(ALICE, "--pid", text_of("%s,%s", a->pid, b->pid));

    check_sees_two(id, a, b, workload_start(ALICE, "realigned", SHORT_MS));
}

TEST_BOTH(targets, pids_add_up_as_words) {
    Workload *a = workload_start(ALICE, "plain", SHORT_MS), *b = workload_start(ALICE, "qsort", SHORT_MS);
    const char *id = session_start(ALICE, "-p", a->pid, b->pid);

    check_sees_two(id, a, b, workload_start(ALICE, "realigned", SHORT_MS));
}

TEST_BOTH(targets, all_is_only_the_callers_own) {
    Workload *before = workload_start(ALICE, "plain", SHORT_MS);
    const char *id = session_start(ALICE, "--all", "-F", "999");

    check_sees_two(id, before, workload_start(ALICE, "qsort", SHORT_MS),
                   workload_start(BOB, "realigned", SHORT_MS));
}

TEST_BOTH(targets, all_is_everyone_for_root) {
    Workload *workload = workload_start(BOB, "plain", RUN_MS);
    const char *id = session_start(ROOT, "--all");

    cr_expect_eq(json_get_u64(session_describe(ROOT, id), "frequency"), 99);
    workload_run(workload);

    const Profile *profile = session_stop_json(ROOT, id);
    bool is_seen = false;

    VEC_FOREACH(process, &profile->processes)
        is_seen |= process->pid == (uint32_t)workload->process->pid && process->uid == user_id(BOB);
    cr_expect(is_seen);
}

TEST_DAEMON(targets, dead_pid_among_live_ones_is_a_warning) {
    Workload *workload = workload_start(ALICE, "plain", SHORT_MS);
    const char *dead = pid_of(run(ALICE, "/bin/true"));
    Process *start = profctl(ALICE, "start", "--pid", text_of("%s,%s", dead, workload->pid));
    const char *id = session_id_printed(start);

    check_contains(start->err, dead);
    workload_run(workload);
    check_present(session_stop(ALICE, id), "work_plain", SHORT_MIN_SAMPLES);
}

TEST_BOTH(targets, pid_includes_descendants_present_and_future) {
    const Folded *folded = profile_run(workload_start(ALICE, "family", SHORT_MS));

    check_present(folded, "work_parent", SHORT_MIN_SAMPLES);
    check_present(folded, "work_elder", SHORT_MIN_SAMPLES);
    check_present(folded, "work_child", SHORT_MIN_SAMPLES);
}

TEST_BOTH(targets, no_children_leaves_out_descendants) {
    Workload *workload = workload_start(ALICE, "family", SHORT_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid, "--no-children");

    workload_run(workload);

    const Folded *folded = session_stop(ALICE, id);

    check_present(folded, "work_parent", SHORT_MIN_SAMPLES);
    check_absent(folded, "work_elder");
    check_absent(folded, "work_child");
}

TEST_BOTH(targets, no_children_still_includes_new_threads) {
    Workload *workload = workload_start(ALICE, "thread", SHORT_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid, "--no-children");

    workload_run(workload);
    check_present(session_stop(ALICE, id), "work_thread", SHORT_MIN_SAMPLES);
}

TEST_BOTH(targets, tid_is_one_thread_and_pid_is_all_of_them) {
    Workload *workload = workload_start(ALICE, "pair", SHORT_MS);
    const char *by_tid = session_start(ALICE, "--tid", workload->prepared_id);
    const Folded *process = profile_run(workload), *thread = session_stop(ALICE, by_tid);

    check_present(process, "work_first", SHORT_MIN_SAMPLES);
    check_present(process, "work_second", SHORT_MIN_SAMPLES);
    check_present(thread, "work_second", SHORT_MIN_SAMPLES);
    check_absent(thread, "work_first");
}

/* Pins the workload to one of the CPUs that the test may use, and returns its number. */
static const char *workload_pin(Workload *workload, unsigned index) {
    cpu_set_t allowed, only;

    cr_assert_eq(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    if (CPU_COUNT(&allowed) <= (int)index)
        cr_skip_test("Needs %u CPUs.", index + 1);

    unsigned cpu = 0;

    while (!CPU_ISSET(cpu, &allowed) || index-- > 0)
        cpu++;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    cr_assert_eq(sched_setaffinity(workload->process->pid, sizeof(only), &only), 0);
    return text_of("%u", cpu);
}

TEST_BOTH(targets, cpu_is_what_runs_there) {
    Workload *a = workload_start(ALICE, "plain", SHORT_MS), *b = workload_start(ALICE, "qsort", SHORT_MS);
    Workload *elsewhere = workload_start(ALICE, "realigned", SHORT_MS);

    workload_pin(elsewhere, 0);
    workload_pin(a, 1);
    check_sees_two(session_start(ALICE, "--cpu", workload_pin(b, 1), "-F", "999"), a, b, elsewhere);
}

TEST_BOTH(targets, cpu_narrows_pid) {
    Workload *workload = workload_start(ALICE, "plain", SHORT_MS);
    const char *there = session_start(ALICE, "--pid", workload->pid, "--cpu", workload_pin(workload, 1));
    const char *here = session_start(ALICE, "--pid", workload->pid, "--cpu", workload_pin(workload, 0));

    workload_run(workload);
    check_present(session_stop(ALICE, here), "work_plain", SHORT_MIN_SAMPLES);
    check_absent(session_stop(ALICE, there), "work_plain");
}
