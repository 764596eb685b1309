/* A library is known by its file, or where it is linked into the program, by how its functions are named. */
#include "client/format/blame.h"
#include "base/text.h"

/* A name that ends in a star stands for all that start like it. */
static const char *const scheduler_functions[] = {
    "__schedule",
    "schedule*",
    "io_schedule*",
    "preempt_schedule*",
    "__cond_resched*",
    "finish_task_switch*",
    "__switch_to*",
    "context_switch",
    "__perf_event_task_*",
    "perf_event_task_*",
    "__perf_sw_event*",
    "___perf_sw_event",
    NULL,
};

static const char *const system_files[] = {
    "libc.so*", "libc-2*",  "libpthread*",   "librt.so*",  "librt-2*",  "ld-linux*",
    "ld-2*",    "ld-musl*", "libstdc++.so*", "libc++.so*", "libgcc_s*", "libgomp*",
    "libstd-*", "[vdso]*",  "[kernel]*",     NULL,
};

static const char *const system_functions[] = {
    /* C, linked statically or inlined by _FORTIFY_SOURCE. */
    "__*",
    "_IO_*",
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "pthread_*",
    "sem_wait",
    "sem_timedwait",
    "futex_wait",
    "lll_*",
    "syscall",
    "sleep",
    "usleep",
    "nanosleep",
    "clock_nanosleep",
    "pause",
    "read",
    "pread",
    "pread64",
    "write",
    "fread",
    "fgets",
    "recv",
    "recvfrom",
    "recvmsg",
    "accept",
    "accept4",
    "open",
    "open64",
    "poll",
    "ppoll",
    "select",
    "pselect",
    "epoll_wait",
    "epoll_pwait",
    "wait4",
    "waitpid",
    /* C++ and Rust. */
    "std::*",
    "core::*",
    "<std::*",
    "<&std::*",
    "<core::*",
    /* Go. */
    "runtime.*",
    "runtime/internal/*",
    "internal/*",
    "syscall.*",
    "sync.*",
    "time.Sleep",
    "os.(*File).*",
    NULL,
};

static bool is_among(const char *name, const char *const *patterns) {
    for (; *patterns; patterns++) {
        size_t size = strlen(*patterns);

        if ((*patterns)[size - 1] == '*' ? strncmp(name, *patterns, size - 1) == 0 : streq(name, *patterns))
            return true;
    }
    return false;
}

Blame blame_of(const char *name, const char *file, FunctionKind kind) {
    if (kind == FUNCTION_KERNEL)
        return is_among(name, scheduler_functions) ? BLAME_SCHEDULER : BLAME_SYSTEM;
    /* An address without a symbol is named after its file. */
    return is_among(*file ? file : name, system_files) || is_among(name, system_functions) ? BLAME_SYSTEM
                                                                                           : BLAME_PROGRAM;
}

Site blame_site(const Profile *profile, uint32_t leaf) {
    Blame best = BLAME_SCHEDULER;
    Site site = {};
    Call below = {};

    for (uint32_t node = leaf; node != PROFILE_NONE; node = profile->nodes.items[node].parent)
        CALL_FOREACH(call, profile, profile->nodes.items[node].frame) {
            Blame blame = blame_of(profile_string(profile, call.source->function),
                                   path_basename(call_binary(&call)), call_kind(&call));

            if (!site.blamed.source || blame > best) {
                site = (Site){call, below};
                best = blame;
            }
            if (best == BLAME_PROGRAM)
                return site;
            below = call;
        }
    return site;
}
