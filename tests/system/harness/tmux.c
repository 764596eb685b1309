#include "tests/system/harness/tmux.h"
#include "base/text.h"

/* Each look runs a program. */
#define LOOK_INTERVAL_US 50000

void tmux_start(const char *shell) {
    const char *profctl = install_built("client/profctl");
    const char *path =
        text_of("PATH=%.*s:/usr/bin:/bin", (int)(path_basename(profctl) - profctl - 1), profctl);

    /* In the foreground the server dies with the test, and its shell gets a hangup. */
    spawn(ALICE, require_program("/usr/bin/tmux"), "-D", "-u", "-f", "/dev/null", "-S", "tmux.sock");
    AWAIT(run(ALICE, "/usr/bin/tmux", "-N", "-S", "tmux.sock", "list-sessions")->status == 0, "tmux");
    (void)tmux("new-session", "-d", "-x", "100", "-y", "30",
               text_of("exec env %s 'PS1=ready> ' %s", path, shell));
    tmux_await("ready>");
}

static const char *await_screen(const char *text, bool is_wanted) {
    for (uint64_t deadline_ns = monotonic_ns() + DEADLINE_NS;; usleep(LOOK_INTERVAL_US)) {
        const char *screen = tmux("capture-pane", "-p");

        if ((strstr(screen, text) != NULL) == is_wanted)
            return screen;
        CHECK(monotonic_ns() < deadline_ns, "Gave up waiting for \"%s\" to %s:\n%s", text,
              is_wanted ? "appear" : "go", screen);
    }
}

const char *tmux_await(const char *text) {
    return await_screen(text, true);
}

const char *tmux_await_gone(const char *text) {
    return await_screen(text, false);
}
