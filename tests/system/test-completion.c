/* The completion scripts, by pressing Tab in the real shells. */
#include <sys/stat.h>

#include "tests/system/harness/harness.h"
#include "tests/system/harness/tmux.h"

/* The line is run with printf before it, so the screen shows the words as the shell understands them. */
static void check_completes(const char *typed, const char *expected) {
    tmux_keys(typed, "Tab", "C-a", "clear; printf '<%s>' ", "Enter");
    tmux_await(expected);
}

static void check_shell(void) {
    const char *path = workload_install("workload");
    const char *odd_name = home_path(ALICE, "odd $(name");

    cr_assert_eq(symlink(path, odd_name), 0);
    Workload *workload = workload_start_program(ALICE, odd_name, "plain", RUN_MS);
    session_start(ALICE, "--pid", workload->pid, "--name", "night:shift");
    write_text(home_path(ALICE, "saved run.json"), "");
    cr_assert_eq(mkdir(home_path(ALICE, "saved-symbols"), 0755), 0);

    check_completes("profctl reco", "<profctl><record>");
    check_completes("profctl top --iter", "<top><--iterations>");
    check_completes("profctl stop --format fol", "<--format><folded>");
    check_completes("profctl status --format=pro", "<--format=prometheus>");
    check_completes("profctl stop ni", "<stop><night:shift>");
    check_completes("profctl dump night:s", "<dump><night:shift>");
    check_completes("profctl top --comm x,od", "<x,odd $(name>");
    /* The first may only fill in the digits that all candidates share. */
    tmux_keys("clear", "Enter", "profctl top -p ", "Tab", "Tab", "Tab");
    tmux_await(workload->pid);
    tmux_keys("C-e", "C-u");
    check_completes("profctl report -i saved\\ ", "<saved run.json>");
    check_completes("profctl report --debug-dir sav", "<saved-symbols");
    check_completes("profctl record -- sha256s", "<--><sha256sum>");
}

TEST_DAEMON(completion, works_in_bash) {
    tmux_start("bash --norc");
    tmux_keys(text_of("source %s", install_built("client/profctl.bash")), "Enter");
    check_shell();
}

TEST_DAEMON(completion, works_in_zsh) {
    const char *script = install_built("client/_profctl");

    tmux_start(text_of("%s -f", require_program("/usr/bin/zsh")));
    tmux_keys(text_of("bindkey -e; fpath+=$(dirname %s); autoload compinit; compinit -u -D; echo $((6*7))x",
                      script),
              "Enter");
    tmux_await("42x");
    check_shell();
}
