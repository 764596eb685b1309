/* A socket filter that only computes: code in the kernel that is not the kernel's own. */
#pragma once

int filter_load(const char *name);
void filter_run_and_unload(int fd, unsigned cpu_ms);
