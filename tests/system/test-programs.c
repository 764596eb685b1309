/* The distribution's own programs, which are stripped and have no frame pointers. */
#include "tests/system/harness/harness.h"

#define PYTHON "/usr/bin/python3"

#define record_program(...) check_ok(profctl(ALICE, "record", "-o", "out.folded", "--", __VA_ARGS__))

static void check_whole(const char *comm) {
    const Folded *folded = folded_with_comm(folded_load(home_path(ALICE, "out.folded")), comm);

    cr_assert_geq(folded->samples, 100, "%s has %" PRIu64 " samples", comm, folded->samples);
    cr_expect_leq(folded->truncated * 100, folded->samples, "%" PRIu64 " of %" PRIu64 " are truncated:%s",
                  folded->truncated, folded->samples,
                  folded_describe(folded_with_text(folded, "[truncated]")));
    /* A stack that stops short without the mark is not whole either. The rest is the dynamic loader's. */
    cr_expect_geq(folded_with_text(folded, ";__libc_start_main")->samples * 10, folded->samples * 9, "%s",
                  folded_describe(folded));
}

TEST_UNDER(bpf, programs, python_has_whole_stacks) {
    const char *script = "import json, re, time\n"
                         "while time.process_time() < 0.6:\n"
                         "    re.findall('[0-9]+', json.dumps([{'n': n * n} for n in range(2000)]))\n";

    record_program(require_program(PYTHON), "-c", script);
    check_whole("python3");
}

TEST_UNDER(bpf, programs, sqlite_has_whole_stacks) {
    const char *script = "CREATE TABLE t(a, b); CREATE INDEX i ON t(b);"
                         "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 250000)"
                         "INSERT INTO t SELECT x, hex(x * 7919 % 100003) FROM n;"
                         "SELECT count(DISTINCT b) FROM t;";

    record_program(require_program("/usr/bin/sqlite3"), ":memory:", script);
    check_whole("sqlite3");
}

TEST_UNDER(bpf, programs, cc1plus_has_whole_stacks) {
    write_text(home_path(ALICE, "input.cc"),
               "#include <map>\n#include <string>\n#include <iostream>\n"
               "int main() { std::map<std::string, int> m;"
               "for (std::string s; std::cin >> s;) m[s]++; return m.size(); }\n");
    record_program(require_program("/usr/bin/g++"), "-O2", "-S", "input.cc");
    check_whole("cc1plus");
}

TEST_UNDER(bpf, programs, openssl_rsa_has_whole_stacks) {
    record_program(require_program("/usr/bin/openssl"), "speed", "-seconds", "1", "rsa2048");
    check_whole("openssl");
}

TEST_UNDER(bpf, programs, running_python_shows_its_hot_functions_with_no_sysctl_changed) {
    const char *paranoid = read_whole("/proc/sys/kernel/perf_event_paranoid", NULL);
    Process *python =
        spawn(ALICE, require_program(PYTHON), "-c", "while True: sum(n * n for n in range(999))");

    session_await_samples(ALICE, session_start(ALICE, "--pid", pid_of(python)), RUN_MIN_SAMPLES);
    cr_expect_str_eq(read_whole("/proc/sys/kernel/perf_event_paranoid", NULL), paranoid);
    check_contains(check_ok(profctl(ALICE, "stop"))->out, "_PyEval_EvalFrameDefault");
    cr_expect_str_eq(read_whole("/proc/sys/kernel/perf_event_paranoid", NULL), paranoid);
}
