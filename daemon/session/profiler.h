/* The daemon without its socket: owns every layer from the rings to the sessions, and routes records to them.
 */
#pragma once

#include "daemon/session/pipeline.h"

typedef struct Profiler {
    struct event_base *loop;
    const Config *config;
    uint64_t start_ns;

    Pool *openers;
    Collector *collector;
    Model model;
    Scanner *scanner;
    Cgroups cgroups;
    KernelSymbols *kernel;
    Catalog *catalog;
    Sessions sessions;
    Pipeline pipeline;
} Profiler;

/* Logs why it fails. */
int profiler_new(struct event_base *loop, const Config *config, Profiler **ret);
void profiler_free(Profiler *profiler);
DEFINE_CLEANUP(Profiler *, profiler_free);
