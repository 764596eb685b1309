/* Runs profctl's verbs within the test. */
#pragma once

#include "base/buffer.h"

/* Parses and runs the arguments, which are split at each space. What it logs replaces the buffer's text. */
int command_run(const char *arguments, Buffer *log);
