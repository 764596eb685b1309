/* Only admins learn where the kernel is, and the config can hide more. */
#include <sched.h>

#include "tests/system/harness/harness.h"

/* The kernel's half of the address space starts here, on every architecture that profd supports. */
#define KERNEL_START UINT64_C(0xff00000000000000)
#define KERNEL_MIN_SAMPLES 30

static bool is_in_decimal(const char *digits) {
    errno = 0;

    uint64_t value = strtoull(digits, NULL, 10);
    return errno == 0 && value >= KERNEL_START && value != UINT64_MAX;
}

/* In hex or in decimal. A build ID is a longer run of digits. */
static bool has_kernel_address(const char *text) {
    static const char digits[] = "0123456789abcdefABCDEF";

    for (text += strcspn(text, digits); *text; text += strspn(text, digits), text += strcspn(text, digits))
        if ((strspn(text, digits) == 16 && strncasecmp(text, "ffff", 4) == 0) ||
            (strspn(text, digits) == 20 && is_in_decimal(text)))
            return true;
    return false;
}

/* Every reply to a Dump, as it was sent. */
static const char *dump_on_the_wire(User user, const char *id) {
    Connection *connection = connection_open(user);
    const char *text = "";

    connection_send(connection,
                    text_of("{'method':'io.profd.profiler.Dump','more':true,'parameters':{'id':'%s'}}", id));
    for (bool more = true; more;) {
        json_object *reply = connection_receive(connection);

        text = text_of("%s%s", text, json_object_get_string(reply));
        more = json_get_bool(reply, "continues");
    }
    return text;
}

/* As profctl lists them when it is given another. */
static char *format_names(void) {
    const char *list = strstr(profctl(ALICE, "report", "--format", "unknown")->err, "one of: ");

    CHECK(list && strstr(list, "json"), "No list of formats");
    list += strlen("one of: ");
    return text_of("%.*s", (int)strcspn(list, "."), list);
}

/* Formats are made in the client, so none can hold what the wire did not. They are searched all the same. */
static void check_no_kernel_address(Workload *workload) {
    const char *id = session_start(ALICE, "--pid", workload->pid);
    const char *roots = session_start(ROOT, "--pid", workload->pid);

    workload_run(workload);
    cr_expect(has_kernel_address(dump_on_the_wire(ROOT, roots)));
    cr_expect_not(has_kernel_address(dump_on_the_wire(ALICE, id)));
    cr_expect_not(has_kernel_address(json_object_get_string(daemon_status(ALICE))));

    const Profile *profile = session_stop_json(ALICE, id);

    VEC_FOREACH(frame, &profile->frames)
        if (frame->kind == FRAME_KERNEL)
            cr_expect(frame->address == 0 && frame->function_address == 0);
    for (char *rest = format_names(), *format; (format = strtok_r(rest, ", ", &rest));) {
        Process *report = check_ok(profctl(ALICE, "report", "-i", "stopped.json", "--format", format));
        cr_expect_not(has_kernel_address(report->out), "In %s", format);
    }

    const Folded *folded =
        folded_printed(profctl(ALICE, "report", "-i", "stopped.json", "--format", "folded"));

    cr_expect_geq(folded_with_text(folded, "_[k]")->samples, KERNEL_MIN_SAMPLES);
    for (const FoldedStack *stack = folded->stacks; stack < folded->stacks + folded->n_stacks; stack++)
        for (const char **frame = stack->frames; *frame; frame++)
            cr_expect_not(endswith(*frame, "_[k]") && strstr(*frame, "+0x"), "An offset: %s", *frame);
}

TEST_BOTH(access_kernel, user_gets_names_and_no_address) {
    check_no_kernel_address(workload_start(ALICE, "syscall", RUN_MS));
}

TEST_BOTH(access_kernel, holder_of_a_rule_gets_names_and_no_address) {
    daemon_restart(text_of("[Access]\nAllow=%u user:%u", user_id(ALICE), user_id(BOB)));
    check_no_kernel_address(workload_start(BOB, "syscall", RUN_MS));
}

static size_t most_kernel_frames(const Profile *profile) {
    size_t most = 0;

    VEC_FOREACH(stack, &profile->stacks) {
        size_t n = 0;

        for (uint32_t node = stack->node; node != PROFILE_NONE; node = profile->nodes.items[node].parent)
            n += profile->frames.items[profile->nodes.items[node].frame].kind == FRAME_KERNEL;
        most = MAX(most, n);
    }
    return most;
}

TEST_BOTH(access_kernel, hidden_frames_are_one_without_a_name_but_for_admins) {
    daemon_restart("[Access]\nKernelFrames=hidden");

    Workload *workload = workload_start(ALICE, "syscall", RUN_MS);
    const char *id = session_start(ALICE, "--pid", workload->pid);
    const char *roots = session_start(ROOT, "--pid", workload->pid);

    workload_run(workload);

    const Profile *profile = session_stop_json(ALICE, id);

    cr_expect_gt(most_kernel_frames(session_stop_json(ROOT, roots)), 1);
    cr_expect_eq(most_kernel_frames(profile), 1);
    VEC_FOREACH(frame, &profile->frames)
        if (frame->kind == FRAME_KERNEL)
            cr_expect(frame->address == 0 && frame->source == PROFILE_NONE);
}

static void pin(const Workload *workload, int cpu) {
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(workload->process->pid, sizeof(set), &set) < 0)
        cr_skip_test("Needs CPUs 0 and 1.");
}

TEST_BOTH(access_kernel, excluded_cpu_is_not_sampled_even_for_root) {
    Workload *excluded = workload_start(ALICE, "qsort", RUN_MS),
             *sampled = workload_start(ALICE, "plain", RUN_MS);

    pin(excluded, 0);
    pin(sampled, 1);
    daemon_restart("ExcludeCPUs=0");
    check_refusal(profctl(ROOT, "start", "--cpu", "0"), 1, "excluded");

    const char *id = session_start(ROOT, "--pid", excluded->pid, sampled->pid);

    workload_run(excluded);
    workload_run(sampled);

    const Folded *folded = session_stop(ROOT, id);

    check_present(folded, "work_plain", RUN_MIN_SAMPLES);
    check_absent(folded, "work_qsort");
}
