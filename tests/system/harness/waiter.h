/* Drives tests/workloads/waiter.c, which lists the scenarios. */
#pragma once

#include "tests/system/harness/workload.h"

Workload *waiter_start(User user, const char *scenario, unsigned n);
/* Runs the scenario once, and fills in the figures that it has measured. */
void waiter_run(Workload *waiter, double *figures, size_t n_figures);

/* Waits until that many of the process's threads are in the state, as ps(1) spells it. */
void await_threads(const char *pid, char state, size_t n);

void check_near(const char *what, double value, double expected, double tolerance);
