/* The daemon can read every file. A user cannot borrow that, nor put names into another's profile. */
#include <sys/stat.h>

#include "tests/system/harness/harness.h"
#include "tests/system/harness/turncoat.h"

/* An inlined function, so that only DWARF has its name. */
#define SECRET_NAME "middle"

typedef struct Standing {
    const char *description;
    User owner, group; /* of the file and its directory */
    mode_t file_mode, directory_mode;
    bool is_used;
} Standing;

/* The same file goes through all of these. Those that work come first, so that any cache is warm. */
static const Standing standings[] = {
    {"public", ROOT, ROOT, 0644, 0755, true},
    {"Alice's own", ALICE, ALICE, 0600, 0700, true},
    {"root's", ROOT, ROOT, 0600, 0755, false},
    {"for Bob's group", ROOT, BOB, 0640, 0755, false},
    {"in root's directory", ROOT, ROOT, 0644, 0700, false},
    {"Bob's", BOB, BOB, 0600, 0755, false},
    {"Bob's to rewrite", BOB, BOB, 0644, 0755, false},
};

static const char *side_file(void) {
    return temp_path("side/file");
}

static void assume(const Standing *standing) {
    uid_t owner = user_id(standing->owner), group = user_id(standing->group);

    CHECK(chown(side_file(), owner, group) == 0 && chmod(side_file(), standing->file_mode) == 0 &&
              chown(temp_path("side"), owner, group) == 0 &&
              chmod(temp_path("side"), standing->directory_mode) == 0,
          "Cannot make the file %s: %m", standing->description);
}

/* Runs as root in the temporary directory, where "app" is a workload and "side" a directory. */
static void prepare(const char *script) {
    check_ok(run(
        ROOT, "/bin/sh", "-ec",
        text_of("cd %s; mkdir side bin; cp %s app; %s", temp_path(""), workload_install("inlined"), script)));
}

static bool has_string(const Profile *profile, const char *text) {
    for (ProfileString i = 0; i < profile->strings.offsets.n; i++)
        if (strstr(profile_string(profile, i), text))
            return true;
    return false;
}

static const Profile *record_app_once(User user) {
    check_ok(profctl(user, "record", "-o", "out.json", "--", temp_path("bin/app")));
    return profile_load(home_path(user, "out.json"));
}

/* On a busy host, the perf sampler may withhold most of so short a program. */
static const Profile *record_app(User user) {
    const Profile *profile;

    AWAIT(profile_totals(profile = record_app_once(user)).samples >= STEP_MIN_SAMPLES, "enough samples");
    return profile;
}

/* What a profile says about files. Its other notes depend on chance. */
static const char *file_notes(const Profile *profile) {
    const char *notes = "";

    VEC_FOREACH(note, &profile->notes)
        if (strchr("/[", *profile_string(profile, note->text)))
            notes = text_of("%s%s\n", notes, profile_string(profile, note->text));
    return notes;
}

/* A file that is not used leaves the same notes as one that is not there. */
static void check_standings(const Profile *(*attempt)(const Standing *standing)) {
    const char *notes[ELEMENTSOF(standings)];

    ARRAY_FOREACH(standing, standings) {
        const Profile *profile = attempt(standing);

        cr_assert_geq(profile_totals(profile).samples, STEP_MIN_SAMPLES);
        cr_expect_eq(has_string(profile, SECRET_NAME), standing->is_used, "For a file that is %s",
                     standing->description);
        notes[standing - standings] = file_notes(profile);
    }

    CHECK(unlink(side_file()) == 0, "Cannot remove the file: %m");
    const char *when_missing = file_notes(attempt(NULL));
    ARRAY_FOREACH(standing, standings)
        if (!standing->is_used)
            cr_expect_str_eq(notes[standing - standings], when_missing);
}

static const Profile *attempt_app(const Standing *standing) {
    if (standing)
        assume(standing);
    return record_app(ALICE);
}

static void remove_path(void *path) {
    unlink(path);
}

/* The link is root's, so that fs.protected_symlinks does not do the daemon's work. */
static const Profile *attempt_perf_map(const Standing *standing) {
    Workload *target = turncoat_start(ALICE, "wait", "generated", "wait");
    const char *id = session_start(ALICE, "--pid", target->pid);
    char *link = text_of("/tmp/perf-%s.map", target->pid);

    /* Only now, because a map that is older than its process is ignored. */
    if (standing)
        assume(standing);
    unlink(link);
    CHECK(symlink(side_file(), link) == 0, "Cannot make %s: %m", link);
    fixture_keep(link, remove_path);
    turncoat_advance(target);
    return session_stop_json(ALICE, id);
}

TEST_BOTH(access_files, perf_map_that_links_to_a_closed_file_reveals_nothing) {
    prepare("echo '1000 ffffffffffff " SECRET_NAME "' >side/file");
    check_standings(attempt_perf_map);
}

#define SPLIT "objcopy --only-keep-debug app side/file;"
/* objcopy's own option would keep only the last part of the path. The build ID stands in for the checksum. */
#define LINK_TO(path)                                                                                        \
    "printf '" path                                                                                          \
    "\\0\\0\\0\\0\\0\\0\\0\\0' >link; objcopy -S --add-section .gnu_debuglink=link app bin/app;"

TEST_BOTH(access_files, debuglink_through_a_symlink_to_a_closed_file_reveals_nothing) {
    prepare(SPLIT LINK_TO("app.debug") "ln -s $PWD/side/file bin/app.debug");
    check_standings(attempt_app);
}

TEST_BOTH(access_files, debuglink_that_climbs_to_a_closed_file_reveals_nothing) {
    prepare(SPLIT LINK_TO("../side/file"));
    check_standings(attempt_app);
}

TEST_BOTH(access_files, absolute_dwz_path_to_a_closed_file_reveals_nothing) {
    require_program("/usr/bin/dwz");
    prepare("cp app bin/app; dwz -m side/file -M $PWD/side/file app bin/app");
    check_standings(attempt_app);
}

TEST_BOTH(access_files, names_that_one_user_may_read_are_not_kept_for_another) {
    static const User owners[] = {ROOT, BOB};

    prepare(SPLIT LINK_TO("../side/file"));
    ARRAY_FOREACH(owner, owners) {
        assume(&(Standing){"private", *owner, *owner, 0600, 0755, false});
        cr_expect(has_string(record_app(*owner), SECRET_NAME));
        cr_expect_not(has_string(record_app(ALICE), SECRET_NAME));
        cr_expect(has_string(record_app(*owner), SECRET_NAME));
    }
}

/* The daemon is held up, so that it looks for the file only when the container's root is gone. */
TEST_UNDER(bpf, access_files, container_that_has_exited_gets_none_of_the_hosts_side_files) {
    prepare(SPLIT LINK_TO("../side/file") "chmod 600 side/file");

    Process *host =
        spawn(ROOT, "/bin/sh", "-ec",
              text_of("echo; read _; %s --pid --fork --mount sh -ec 'mount -t tmpfs none %s; %s'",
                      require_program("/usr/bin/unshare"), temp_path("side"), temp_path("bin/app")));

    process_await_line(host, 0);

    const char *id = session_start(ROOT, "--pid", pid_of(host));

    CHECK(kill(daemon_process()->pid, SIGSTOP) == 0, "Cannot stop the daemon: %m");
    process_send(host, "\n");
    check_ok(process_wait(host));
    CHECK(kill(daemon_process()->pid, SIGCONT) == 0, "Cannot continue the daemon: %m");

    const Profile *profile = session_stop_json(ROOT, id);

    cr_expect(has_string(profile, "bin/app"));
    cr_expect_not(has_string(profile, SECRET_NAME));
}
