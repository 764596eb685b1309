/* A build ID proves nothing, and what one user feeds a worker stays with that user. */
#include <fcntl.h>
#include <glob.h>
#include <link.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/system/harness/harness.h"

#define UNSHARE "/usr/bin/unshare"

static const Folded *record(User user, const char *program, const char *scenario) {
    return folded_printed(
        profctl(user, "record", "--format", "folded", "--", program, scenario, text_of("%u", RUN_MS)));
}

/* A copy of the program, with the same build ID, that only the user can read or write. */
static const char *private_copy(User user, const char *program) {
    const char *path = home_path(user, "program");

    check_ok(run(user, "/bin/cp", program, path));
    return path;
}

TEST_BOTH(access_forgery, forged_build_id_puts_no_names_into_anothers_profile) {
    const char *forged = private_copy(ALICE, workload_install_renamed("forged", "work_false"));

    check_present(record(ALICE, forged, "plain"), "work_false", RUN_MIN_SAMPLES);
    check_chain(record(BOB, workload_install("workload"), "plain"), "work_spin", RUN_MIN_SAMPLES,
                PLAIN_CHAIN);
}

TEST_BOTH(access_forgery, forged_build_id_gets_no_names_of_anothers_program) {
    const char *bobs = private_copy(BOB, workload_install("workload"));
    const char *stripped = private_copy(ALICE, workload_install("workload"));

    check_ok(run(ALICE, "/usr/bin/strip", stripped));
    check_present(record(BOB, bobs, "plain"), "work_plain", RUN_MIN_SAMPLES);

    const Folded *folded = record(ALICE, stripped, "plain");

    cr_expect_geq(folded_with_text(folded, "program+0x")->samples, RUN_MIN_SAMPLES);
    cr_expect_eq(folded_with_text(folded, "work_spin")->samples, 0);
}

static int describe_libc(struct dl_phdr_info *info, size_t size, void *ret) {
    if (!strstr(info->dlpi_name, "/libc.so"))
        return 0;
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            *(const char **)ret =
                text_of("libc=%s end=%" PRIu64, info->dlpi_name, segment->p_vaddr + segment->p_memsz);
    return 1;
}

/* Makes a tree for /usr/lib/debug in Alice's home, in which libc's code is a series of functions named
 * forged_N. */
static void forge_debug_file_for_libc(void) {
    const char *variables = NULL;

    dl_iterate_phdr(describe_libc, (void *)&variables);
    CHECK(variables, "Cannot find libc");
    check_ok(run(
        ALICE, "/bin/sh", "-ec",
        text_of(
            "%s; id=$(readelf -n $libc | sed -n 's/.*Build ID: //p'); rest=${id#??};"
            "for i in $(seq $((end / 4096))); do"
            "  echo \".type forged_$i, %%function; .size forged_$i, 4096; forged_$i: .skip 4096\";"
            "done | as -o forged.o;"
            "mkdir -p debug/.build-id/${id%%$rest};"
            "ld -shared -Ttext=0x1000 --build-id=0x$id forged.o -o debug/.build-id/${id%%$rest}/$rest.debug",
            variables)));
}

static uint64_t forged_samples(const Folded *folded) {
    cr_assert_geq(folded->samples, RUN_MIN_SAMPLES);
    return folded_with_text(folded, "forged_")->samples;
}

TEST_BOTH(access_forgery, forged_debug_file_for_libc_stays_in_its_mount_namespace) {
    const char *workload = workload_install("workload");

    if (run(ALICE, require_program(UNSHARE), "--map-root-user", "--mount", "/bin/mount", "--bind", ".",
            "/usr/lib/debug")
            ->status != 0)
        cr_skip_test("Users cannot mount over /usr/lib/debug here.");
    forge_debug_file_for_libc();

    Process *inside =
        spawn(ALICE, UNSHARE, "--map-root-user", "--mount", "/bin/sh", "-ec",
              text_of("mount --bind debug /usr/lib/debug; exec %s qsort %u --wait", workload, RUN_MS));
    Workload forger = {.process = inside, .pid = pid_of(inside)};

    process_await_line(inside, 0);
    cr_expect_geq(forged_samples(profile_run(&forger)), RUN_MIN_SAMPLES);
    cr_expect_eq(forged_samples(record(BOB, workload, "qsort")), 0);
    cr_expect_eq(forged_samples(record(ROOT, workload, "qsort")), 0);
    cr_expect_eq(forged_samples(record(ALICE, workload, "qsort")), 0);
}

/* "" for a process that has gone. */
static const char *proc_text(pid_t pid, const char *name) {
    _cleanup_(buffer_deinit) Buffer text = {};

    return file_read(AT_FDCWD, text_of("/proc/%d/%s", pid, name), MIB, &text) < 0
               ? ""
               : text_of("%s", buffer_text(&text));
}

static void check_confined(const char *status) {
    static const char *const lines[] = {
        "CapInh:\t0000000000000000\n",
        "CapPrm:\t0000000000000000\n",
        "CapEff:\t0000000000000000\n",
        "CapAmb:\t0000000000000000\n",
        "NoNewPrivs:\t1\n",
        "Seccomp:\t2\n",
        "Uid:\t65534\t65534\t65534\t65534\n",
        "Gid:\t65534\t65534\t65534\t65534\n",
    };

    ARRAY_FOREACH(line, lines)
        check_contains(status, *line);
}

/* Checks every worker that has a user's file mapped. Returns whether there was one for each user. */
static bool check_workers(void) {
    _cleanup_(globfree) glob_t processes = {};
    bool seen[USER_COUNT] = {};

    CHECK(glob("/proc/[0-9]*", 0, NULL, &processes) == 0, "Cannot list the processes");
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        pid_t pid = (pid_t)strtol(path_basename(processes.gl_pathv[i]), NULL, 10);
        if (!strstr(proc_text(pid, "status"), text_of("\nPPid:\t%d\n", daemon_process()->pid)))
            continue;

        const char *maps = proc_text(pid, "maps"), *status = proc_text(pid, "status");
        bool has_alices = strstr(maps, user_home(ALICE)), has_bobs = strstr(maps, user_home(BOB));
        if (!startswith(status, "Name:\tprofd-worker\n") || !(has_alices || has_bobs))
            continue;
        check_confined(status);
        cr_assert_not(has_alices && has_bobs, "One worker holds the files of both:\n%s", maps);
        seen[has_alices ? ALICE : BOB] = true;
    }
    return seen[ALICE] && seen[BOB];
}

/* Root's one session has both programs read. They are fresh copies, since idle workers exit and names are
 * kept. */
static bool have_both_read(void) {
    Workload *alices =
        workload_start_program(ALICE, private_copy(ALICE, workload_install("workload")), "plain", 50);
    Workload *bobs =
        workload_start_program(BOB, private_copy(BOB, workload_install("workload")), "plain", 50);
    const char *id = session_start(ROOT, "--pid", alices->pid, bobs->pid);

    workload_run(alices);
    workload_run(bobs);
    session_stop(ROOT, id);

    bool both = check_workers();

    workload_exit(alices);
    workload_exit(bobs);
    return both;
}

TEST_BOTH(access_forgery, workers_are_confined_and_never_hold_the_files_of_two_users) {
    AWAIT(have_both_read(), "a worker for each user");
    cr_expect_null(strstr(proc_text(daemon_process()->pid, "maps"), user_home(ALICE)));
}
