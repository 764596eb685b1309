/* The scenario that loads two libraries in turn at one address. They lie in the working directory. */
#include <dlfcn.h>

#include "tests/workloads/workload.h"

#define N_ROUNDS 10

#ifndef WORKLOAD_STATIC
/* Returns where the entry was. */
static FRAME uintptr_t work_load(const char *path, unsigned ms) {
    void *library = dlopen(path, RTLD_NOW);
    require(library, "load a plugin");

    __typeof__(&work_plugin) entry = dlsym(library, "work_plugin");
    require(entry, "find a plugin's entry");

    if (entry)
        entry(work_burn, ms);
    dlclose(library);
    return (uintptr_t)entry;
}

static FRAME uintptr_t work_use_alpha(unsigned ms) {
    return work_load("./libalpha.so", ms);
}

static FRAME uintptr_t work_use_omega(unsigned ms) {
    return work_load("./libomega.so", ms);
}

static FRAME void work_plugins(unsigned ms) {
    for (unsigned i = 0; i < N_ROUNDS; i++)
        require(work_use_alpha(ms / N_ROUNDS / 2) == work_use_omega(ms / N_ROUNDS / 2), "reuse an address");
}
#endif

const Scenario plugin_scenarios[] = {
#ifndef WORKLOAD_STATIC
    {"plugins", .run = work_plugins},
#endif
    {},
};
