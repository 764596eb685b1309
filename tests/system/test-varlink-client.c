/* The socket serves a varlink client that is not ours. `./do test` installs it beside the build directory. */
#include "tests/system/harness/harness.h"

/* As root, since the users may be unable to enter the checkout. */
TEST_DAEMON(varlink_client, python_drives_a_whole_session) {
    const char *python = build_path("../build-varlink/bin/python");

    if (access(python, X_OK) < 0)
        cr_skip_test("Needs Python's varlink, which ./do test installs if micromamba is on the PATH.");

    Process *client = run(ROOT, python, "-B", build_path("tests/system/varlink-session.py"), daemon_socket());

    check_present(folded_printed(client), "__libc_start_main", RUN_MIN_SAMPLES);
}
