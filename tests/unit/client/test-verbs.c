/* Whole verbs, from the command line on, that need no real daemon. */
#include "base/file.h"
#include "tests/unit/client/command.h"
#include "tests/unit/client/fixture.h"

static char directory[] = "/tmp/profd-verbs.XXXXXX";

static void enter_directory(void) {
    set_up();
    unsetenv("DEBUGINFOD_URLS");
    cr_assert(mkdtemp(directory) && chdir(directory) == 0);
}

static void remove_directory(void) {
    (void)directory_remove(directory);
    tear_down();
}

TestSuite(verbs, .init = enter_directory, .fini = remove_directory);

static void save_as(const char *format) {
    sketch_render(&out, profile, format, (FormatOptions){});
    cr_assert_eq(file_replace("saved", 0600, false, out.bytes, out.size), 0);
}

Test(verbs, verify_asks_for_json_when_a_format_has_lost_the_return_addresses) {
    static const char *const lossy[] = {"pprof", "folded"};

    profile->info.architecture = sketch_string(profile, "x86_64");
    sketch_samples(profile, "main f", 100);
    ARRAY_FOREACH(format, lossy) {
        save_as(*format);
        cr_expect_eq(command_run("verify saved", &out), -ENODATA);
        assert_contains(buffer_text(&out), "as JSON");
    }
    save_as("json");
    cr_expect_eq(command_run("verify saved", &out), -ENODATA);
    assert_contains(buffer_text(&out), "no binary was found");
}

Test(verbs, verify_asks_for_a_longer_recording_when_there_are_no_calls) {
    profile->info.architecture = sketch_string(profile, "x86_64");
    save_as("json");
    cr_expect_eq(command_run("verify saved", &out), -ENODATA);
    assert_contains(buffer_text(&out), "Record for longer");
}
