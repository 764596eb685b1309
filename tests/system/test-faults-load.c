/* More tasks, mappings and records than the daemon is sized for, and fewer descriptors. */
#include <sched.h>
#include <sys/resource.h>

#include "tests/system/harness/ordeal.h"

#define FORKS_MAX_MS 3000

static uint64_t alices_figure(const char *key) {
    return json_get_u64(json_get(daemon_status(ALICE), "model"), key);
}

static void check_short_processes(void) {
    Workload *workload = workload_start(ALICE, "forks", FORKS_MAX_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);
    uint64_t cpu_ns = daemon_cpu_ns();

    workload_go(workload);
    check_bob_is_served();
    check_bob_is_served_anew();
    workload_await(workload);
    cr_expect(!MEMORY_IS_TELLING || daemon_cpu_ns() - cpu_ns < FORKS_MAX_MS * NS_PER_MS / 2);

    check_present(session_stop(ALICE, id), "work_forks", BRIEF_MIN_SAMPLES);
    workload_exit(workload);
}

TEST_ORDEAL(bpf, faults, short_processes_are_forgotten, "") {
    check_short_processes();
}

TEST_ORDEAL(perf, faults, short_processes_are_forgotten, "") {
    check_short_processes();
}

TEST_ORDEAL(bpf, faults, ten_thousand_threads_are_followed, "") {
    Workload *workload = workload_start(ALICE, "threads", BRIEF_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);

    workload_go(workload);
    check_bob_is_served();
    workload_await(workload);
    AWAIT(alices_figure("threads") >= 10000, "the threads to be known");
    check_chain(session_stop(ALICE, id), "work_spin", BRIEF_MIN_SAMPLES, "*;work_last_thread" TO_SPIN);
    workload_exit(workload);
}

TEST_ORDEAL(bpf, faults, sixty_thousand_mappings_are_followed, "") {
    Workload *workload = workload_start(ALICE, "mappings", BRIEF_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);
    uint64_t cpu_ns = daemon_cpu_ns();

    workload_go(workload);
    check_bob_is_served();
    workload_await(workload);
    AWAIT(alices_figure("mappings") >= 60000, "the mappings to be known");
    check_chain(session_stop(ALICE, id), "work_spin", BRIEF_MIN_SAMPLES, FROM_MAIN "work_mappings" TO_SPIN);
    cr_expect(!MEMORY_IS_TELLING || daemon_cpu_ns() - cpu_ns < 500 * NS_PER_MS, "It took %" PRIu64 " ms",
              (daemon_cpu_ns() - cpu_ns) / NS_PER_MS);
    workload_exit(workload);
}

static void run_unheard(Workload *workload) {
    freeze(daemon_process()->pid);
    workload_run(workload);
    cr_assert_eq(kill(daemon_process()->pid, SIGCONT), 0);
}

static void check_sample_ring_overflow(const char *scenario, unsigned ms) {
    Workload *heavy = workload_start(ALICE, scenario, ms);
    Workload *plain = workload_start_program(ALICE, workload_install_own(ALICE, "later"), "plain", BRIEF_MS);
    const char *id = session_start(ALICE, "--pid", heavy->pid, plain->pid);
    const Folded *stacks;

    run_unheard(heavy);
    check_ok(profctl(ALICE, "dump", id)); /* so that the ring has been read */
    workload_run(plain);

    json_object *profile = json_of(session_stop_text(ALICE, id, &stacks));
    uint64_t n_lost = json_get_u64(profile, "lost");

    check_chain(folded_with_comm(stacks, "later"), "work_spin", BRIEF_MIN_SAMPLES, PLAIN_CHAIN);
    cr_expect_gt(n_lost, 0);
    cr_expect_geq(status_figure("losses", "samples_ring_full"), n_lost);
    cr_expect_geq(stacks->samples + n_lost, (ms + BRIEF_MS) * 8 / 10, "%" PRIu64 " samples, %" PRIu64 " lost",
                  stacks->samples, n_lost);
    workload_exit(heavy);
    workload_exit(plain);
}

TEST_ORDEAL(bpf, faults, overflow_of_the_sample_ring_is_counted_and_passes, "") {
    check_sample_ring_overflow("256k", 300);
}

TEST_ORDEAL(perf, faults, overflow_of_the_sample_ring_is_counted_and_passes, "") {
    check_sample_ring_overflow("48k", 700);
}

static uint64_t samples_after_run(const char *id, Workload *workload) {
    workload_run(workload);
    return folded_with_comm(folded_printed(profctl(ALICE, "dump", id, "--format", "folded")), "unheard")
        ->samples;
}

/* The second program starts while the ring is full, so no record tells of it. */
static void check_model_ring_overflow(void) {
    Workload *flood = workload_start(ALICE, "remaps", 1);
    const char *id = session_start(ALICE, "--all", "-F", "999");
    uint64_t n_lost = status_figure("losses", "model_records");

    freeze(daemon_process()->pid);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        cpu_set_t only = {};

        CPU_SET(cpu, &only);
        if (sched_setaffinity(flood->process->pid, sizeof(only), &only) == 0)
            workload_run(flood);
    }
    Workload *unheard =
        workload_start_program(ALICE, workload_install_own(ALICE, "unheard"), "plain", BRIEF_MS);
    cr_assert_eq(kill(daemon_process()->pid, SIGCONT), 0);

    AWAIT(status_figure("losses", "model_records") > n_lost, "the loss to be reported");
    /* Other tests' floods make further gaps, across which the perf sampler withholds what it has. */
    AWAIT(samples_after_run(id, unheard) >= 2 * BRIEF_MIN_SAMPLES, "samples after the gap");
    check_chain(folded_with_comm(session_stop(ALICE, id), "unheard"), "work_spin", BRIEF_MIN_SAMPLES,
                PLAIN_CHAIN);
    workload_exit(flood);
    workload_exit(unheard);
}

TEST_ORDEAL(bpf, faults, overflow_of_the_model_ring_is_counted_and_passes, "") {
    check_model_ring_overflow();
}

TEST_ORDEAL(perf, faults, overflow_of_the_model_ring_is_counted_and_passes, "") {
    check_model_ring_overflow();
}

static void limit_descriptors(rlim_t n) {
    struct rlimit limit;

    CHECK(prlimit(daemon_process()->pid, RLIMIT_NOFILE, NULL, &limit) == 0, "Cannot read the limit: %m");
    limit.rlim_cur = MIN(n, limit.rlim_max);
    CHECK(prlimit(daemon_process()->pid, RLIMIT_NOFILE, &limit, NULL) == 0, "Cannot set the limit: %m");
}

/* Alice's connections take what is left, and her samples ask for more. */
TEST_ORDEAL(bpf, faults, running_out_of_descriptors_hurts_only_who_took_them, "MaxUserConnections=1000") {
    Workload *workload =
        workload_start_program(ALICE, workload_install_own(ALICE, "alices"), "plain", BRIEF_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);
    Connection *connections[100];

    limit_descriptors(daemon_count_descriptors() + 96);
    ARRAY_FOREACH(connection, connections)
        *connection = connection_open(ALICE);
    cr_expect_str_eq(json_get_string(json_get(connection_receive(connections[99]), "parameters"), "limit"),
                     "Descriptors");
    workload_run(workload);
    check_bob_is_served();
    check_bob_is_served_anew();

    ARRAY_FOREACH(connection, connections)
        connection_close(*connection);
    limit_descriptors(RLIM_INFINITY);
    AWAIT(profctl(ALICE, "list")->status == 0, "Alice to be let in again");
    cr_expect_geq(session_stop(ALICE, id)->samples, BRIEF_MIN_SAMPLES);
    workload_exit(workload);
}

TEST_ORDEAL(bpf, faults, with_no_descriptor_left_it_waits_and_recovers, "") {
    Workload *workload =
        workload_start_program(ALICE, workload_install_own(ALICE, "alices"), "plain", BRIEF_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);
    const Folded *stacks;

    limit_descriptors(3);
    Process *status = profctl_spawn(BOB, "status");
    uint64_t cpu_ns = daemon_cpu_ns();
    for (int i = 0; i < 4; i++)
        workload_run(workload);
    cr_expect_lt(daemon_cpu_ns() - cpu_ns, 2 * BRIEF_MS * NS_PER_MS, "The daemon spins");

    limit_descriptors(RLIM_INFINITY);
    check_ok(process_wait(status));
    check_contains(session_stop_text(ALICE, id, &stacks), "Too many open files");
    cr_expect_geq(stacks->samples, 4 * BRIEF_MIN_SAMPLES);
    AWAIT(folded_matching(profile_run(workload), PLAIN_CHAIN)->samples >= BRIEF_MIN_SAMPLES, "whole stacks");
    workload_exit(workload);
}
