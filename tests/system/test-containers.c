/* Targets and clients in other mount, pid and user namespaces. */
#include <sys/stat.h>

#include "tests/system/harness/harness.h"

#define UNSHARE "/usr/bin/unshare"
#define ROOTLESS UNSHARE, "--map-root-user", "--pid", "--fork", "--mount-proc"

/* Where a container mounts a file system that only it can see. */
static const char *mount_point(void) {
    const char *path = temp_path("private");

    if (run(ALICE, require_program(UNSHARE), "--map-root-user", "--mount", "/bin/true")->status != 0)
        cr_skip_test("This kernel gives users no namespaces.");
    mkdir(path, 0755);
    return path;
}

/* Runs the static workload, as /program, in a root that is gone when it ends. */
static const char *contained_script(const char *arguments) {
    const char *root = mount_point();

    return text_of("mount -t tmpfs none %s && cp %s %s/program && exec " UNSHARE " --root %s /program %s",
                   root, workload_install("workload-static"), root, root, arguments);
}

TEST_BOTH(containers, owner_profiles_a_rootless_one_that_has_exited_by_then) {
    const char *script = contained_script(text_of("plain %u", RUN_MS));
    const char *id = session_start(ALICE, "--all", "-F", "999");

    check_ok(run(ALICE, ROOTLESS, "/bin/sh", "-c", script));
    check_chain(session_stop(ALICE, id), "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
}

TEST_BOTH(containers, owner_attaches_to_a_running_rootless_one) {
    Process *container =
        spawn(ALICE, ROOTLESS, "/bin/sh", "-c", contained_script(text_of("plain %u --wait", RUN_MS)));

    process_await_line(container, 0);
    daemon_restart("");

    const char *id = session_start(ALICE, "--pid", pid_of(container));

    workload_run(&(Workload){.process = container});
    check_chain(session_stop(ALICE, id), "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
}

TEST_BOTH(containers, another_users_rootless_one_stays_hidden) {
    const char *script = contained_script("plain 100");
    const char *id = session_start(BOB, "--all", "-F", "999");

    check_ok(run(ALICE, ROOTLESS, "/bin/sh", "-c", script));
    check_absent(session_stop(BOB, id), "work_spin");
}

TEST_BOTH(containers, client_inside_uses_its_own_pids) {
    const char *output = home_path(ALICE, "inside.json");

    mount_point();
    check_ok(run(ALICE, ROOTLESS, "/bin/sh", "-c",
                 text_of("%s plain 60000 & %s record --pid $! --duration 300ms -o %s",
                         workload_install("workload"), install_built("client/profctl"), output)));

    const Profile *profile = profile_load(output);

    cr_assert_gt(profile_totals(profile).samples, 0);
    VEC_FOREACH(thread, &profile->threads) {
        cr_expect_eq(profile->processes.items[thread->process].pid, 2);
        cr_expect_eq(thread->tid, 2);
    }
}

/* Prints the profile of all that a client in the container sees while a workload runs in it, and another
 * outside. */
static void check_sees_only_inside(User user, const char *user_option) {
    Workload *outside = workload_start(user, "qsort", 60000);
    const char *client = install_built("client/profctl");

    mount_point();
    workload_go(outside);

    const Folded *folded = folded_printed(
        run(user, UNSHARE, user_option, "--pid", "--fork", "--mount-proc", client, "record", "--all", "-F",
            "999", "--format", "folded", "--", workload_install("workload"), "plain", text_of("%u", RUN_MS)));

    check_chain(folded, "work_spin", RUN_MIN_SAMPLES, PLAIN_CHAIN);
    check_absent(folded, "work_qsort");
}

TEST_BOTH(containers, client_inside_a_rootless_one_sees_only_that) {
    check_sees_only_inside(ALICE, "--map-root-user");
}

TEST_BOTH(containers, root_inside_a_pid_namespace_is_no_admin) {
    check_sees_only_inside(ROOT, "--mount");
}

TEST_DAEMON(containers, client_inside_cannot_name_a_pid_of_the_host) {
    Workload *outside = workload_start(ALICE, "plain", RUN_MS);

    mount_point();
    check_refusal(run(ALICE, ROOTLESS, install_built("client/profctl"), "start", "--pid", outside->pid), 1,
                  outside->pid);
}
