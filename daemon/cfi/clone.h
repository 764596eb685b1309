#pragma once

#include "daemon/cfi/code-map.h"

/* Ends the CFI of clone() at its system call, so that the rest of it becomes a gap. */
void clone_cut_runs(Builder *builder, const CodeMap *map);
