#include "tests/system/harness/turncoat.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"

Workload *turncoat_await(Process *process) {
    Workload *turncoat = fixture_allocate(sizeof(*turncoat));

    turncoat->process = process;
    turncoat->pid = process_await_line(process, 0);
    return turncoat;
}

void turncoat_advance(Workload *turncoat) {
    workload_go(turncoat);
    process_await_line(turncoat->process, turncoat->n_runs);
}

const char *turncoat_install(const char *name, uid_t owner, gid_t group, mode_t mode) {
    const char *path = home_path(ALICE, name);
    struct statvfs system;
    size_t size;
    const char *bytes = read_whole(workload_install("turncoat"), &size);

    CHECK(statvfs(user_home(ALICE), &system) == 0, "Cannot examine the file system: %m");
    if ((system.f_flag & ST_NOSUID) || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0)
        cr_skip_test("Programs in /tmp cannot gain privileges here.");
    CHECK(file_replace(path, 0700, false, bytes, size) >= 0 && chown(path, owner, group) == 0 &&
              chmod(path, mode) == 0,
          "Cannot write %s", path);
    return path;
}
