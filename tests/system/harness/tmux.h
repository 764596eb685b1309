/* A real terminal: a tmux server of Alice's, on a socket in her home, with one shell in it. It ends with the
 * test.
 */
#pragma once

#include "tests/system/harness/process.h"

/* The shell has the prompt "ready>", and finds profctl in its PATH. It is 100 columns wide and 30 lines high.
 */
void tmux_start(const char *shell);

/* Runs a tmux command, and returns its output. */
#define tmux(...) (check_ok(run(ALICE, "/usr/bin/tmux", "-u", "-S", "tmux.sock", __VA_ARGS__))->out)
#define tmux_keys(...) ((void)tmux("send-keys", __VA_ARGS__))

/* These wait until the screen has the text, or lacks it, and return the screen. */
const char *tmux_await(const char *text);
const char *tmux_await_gone(const char *text);
