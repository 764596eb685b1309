/* A stack belongs to the runtime whose file is nearest to its leaf, or else to the one that its process is
 * named after: a truncated stack may have nothing but generated code. */
#include "client/format/runtimes.h"

#include <ctype.h>

#include "base/text.h"

#define NOTABLE_PERCENT 5

typedef struct Runtime {
    const char *names[3]; /* of programs and libraries, without "lib" and a version */
    const char *language; /* for an interpreter */
    const char *for_names, *for_callers;
} Runtime;

/* The first stands for all that are not known. */
static const Runtime runtimes[] = {
    {.for_names = "have the runtime write /tmp/perf-PID.map or a jitdump, as it would for perf"},
    {{"node", "nodejs"}, .for_names = "run node with --perf-basic-prof"},
    {{"java", "jvm"},
     .for_names = "run 'jcmd PID Compiler.perfmap' before you stop, or java with "
                  "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
     .for_callers = "run java with -XX:+PreserveFramePointer"},
    {{"dotnet", "coreclr"}, .for_names = "run .NET with DOTNET_PerfMapEnabled=1"},
    {{"python"}, .language = "Python"},
    {{"ruby"}, .language = "Ruby"},
    {{"perl"}, .language = "Perl"},
    {{"php"}, .language = "PHP"},
    {{"lua"}, .language = "Lua"},
};

/* What a node and its callers have. */
typedef struct Path {
    uint8_t runtime;
    bool has_named_jit, has_nameless_jit, begins_in_jit;
} Path;

typedef struct Shares {
    uint64_t nameless, cut, interpreted;
} Shares;

static uint8_t runtime_named(const char *name) {
    name = startswith(name, "lib") ?: name;
    for (size_t i = 0; i < ELEMENTSOF(runtimes); i++)
        for (const char *const *known = runtimes[i].names; *known; known++) {
            const char *rest = startswith(name, *known);
            if (rest && !isalpha((unsigned char)*rest) && *rest != '_')
                return (uint8_t)i;
        }
    return 0;
}

static Path extend(const Profile *profile, const Path *paths, const ProfileNode *node) {
    const ProfileFrame *frame = &profile->frames.items[node->frame];
    bool is_jit = frame->kind == FRAME_JIT;
    Path path = node->parent == PROFILE_NONE ? (Path){.begins_in_jit = is_jit} : paths[node->parent];

    path.has_named_jit |= is_jit && frame->source != PROFILE_NONE;
    path.has_nameless_jit |= is_jit && frame->source == PROFILE_NONE;
    if (frame->kind == FRAME_NATIVE && frame->file != PROFILE_NONE)
        path.runtime =
            runtime_named(path_basename(profile_string(profile, profile->files.items[frame->file].path)))
                ?: path.runtime;
    return path;
}

static void count_stack(const Profile *profile, const ProfileStack *stack, Path path, Shares *shares) {
    const ProfileProcess *process = &profile->processes.items[profile->threads.items[stack->thread].process];
    uint8_t runtime = path.runtime ?: runtime_named(profile_string(profile, process->comm));

    if (path.has_nameless_jit && !path.has_named_jit)
        shares[runtimes[runtime].for_names ? runtime : 0].nameless += stack->count;
    if (path.begins_in_jit && stack->truncation == TRUNCATION_NO_CFI)
        shares[runtime].cut += stack->count;
    if (!path.has_named_jit)
        shares[runtime].interpreted += stack->count;
}

static bool is_notable(uint64_t part, uint64_t samples) {
    return part && (double)part * 100 >= (double)samples * NOTABLE_PERCENT;
}

static void put_advice(Buffer *out, const Runtime *runtime, const Shares *shares, uint64_t samples) {
    if (is_notable(shares->nameless, samples))
        buffer_printf(out, "JIT frames have no names: %s. ", runtime->for_names);
    if (runtime->for_callers && is_notable(shares->cut, samples))
        buffer_printf(out, "Stacks are truncated at JIT frames: %s. ", runtime->for_callers);
    if (runtime->language && is_notable(shares->interpreted, samples))
        buffer_printf(out, "These frames are the %s interpreter's own, not the functions of the script. ",
                      runtime->language);
}

bool put_runtime_advice(Buffer *out, const Profile *profile) {
    _cleanup_(freep) Path *paths = calloc(profile->nodes.n + 1, sizeof(*paths));
    uint64_t samples = profile_totals(profile).samples;
    Shares shares[ELEMENTSOF(runtimes)] = {};
    size_t size = out->size;

    if (!paths) {
        out->failed = true;
        return false;
    }
    for (size_t i = 0; i < profile->nodes.n; i++)
        paths[i] = extend(profile, paths, &profile->nodes.items[i]);
    VEC_FOREACH(stack, &profile->stacks)
        if (stack->node != PROFILE_NONE)
            count_stack(profile, stack, paths[stack->node], shares);
    for (size_t i = 0; i < ELEMENTSOF(runtimes); i++)
        put_advice(out, &runtimes[i], &shares[i], samples);

    if (out->size == size)
        return false;
    out->size--; /* the last space */
    return true;
}
