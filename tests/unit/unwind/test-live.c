/* Real stacks of this process. The stepping tests trap after every instruction, and compare the unwinder's
 * frames with the calls that they have seen happen. */
#include <criterion/criterion.h>
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include "tests/unit/unwind/self.h"

#define TRAP_FLAG 0x100
#define RED_ZONE_BYTES 128
#define INSTRUCTION_BYTES_MAX 15
#define CALLS_MAX 64

typedef struct Call {
    uint64_t slot, return_address;
} Call;

/* Signal handlers take no argument of ours. Each test has a process to itself. */
static struct {
    Self self;
    Stack stack;
    jmp_buf escape;
    stack_t signal_stack;

    uint64_t red_zone_bytes, last_pc, last_sp;
    Call calls[CALLS_MAX];
    size_t n_calls, n_outer_frames, n_steps, n_wrong;
    uint64_t first_wrong;
    bool stop;
} live;

static void teardown(void) {
    self_deinit(&live.self);
}

TestSuite(unwind_live, .fini = teardown);

static void *load(const char *variant, const char *function) {
    char path[4096];

    snprintf(path, sizeof(path), "%s/subject-%s.so", SUBJECT_DIR, variant);
    void *library = dlopen(path, RTLD_LAZY);
    cr_assert_not_null(library, "%s", dlerror());
    self_init(&live.self);
    return dlsym(library, function);
}

static StackPiece piece_of(uint64_t start, uint64_t end) {
    return (StackPiece){.address = start, .size = end - start, .bytes = (const uint8_t *)start};
}

static void track_calls(uint64_t pc, uint64_t sp) {
    uint64_t top = *(const uint64_t *)sp;

    while (live.n_calls && live.calls[live.n_calls - 1].slot < sp)
        live.n_calls--;
    if (sp == live.last_sp - 8 && top - live.last_pc - 1 < INSTRUCTION_BYTES_MAX && pc != top &&
        live.n_calls < CALLS_MAX)
        live.calls[live.n_calls++] = (Call){.slot = sp, .return_address = top};
    live.last_pc = pc;
    live.last_sp = sp;
}

static bool stack_matches_calls(const Stack *stack) {
    if (stack->unwound.truncation != TRUNCATION_NONE ||
        stack->unwound.n_frames != live.n_outer_frames + live.n_calls)
        return false;
    for (size_t i = 0; i < live.n_calls; i++)
        if (stack->frames[live.n_calls - i].address != live.calls[i].return_address)
            return false;
    return true;
}

static void on_step(int signal, siginfo_t *info, void *data) {
    greg_t *registers = ((ucontext_t *)data)->uc_mcontext.gregs;
    StackPiece piece = piece_of(registers[REG_RSP] - live.red_zone_bytes, live.self.stack_end);

    registers[REG_EFL] = live.stop ? registers[REG_EFL] & ~TRAP_FLAG : registers[REG_EFL] | TRAP_FLAG;
    track_calls(registers[REG_RIP], registers[REG_RSP]);
    self_unwind(&live.self, data, &piece, 1, &live.stack);
    if (live.n_steps++ == 0)
        live.n_outer_frames = live.stack.unwound.n_frames;
    if (!stack_matches_calls(&live.stack) && live.n_wrong++ == 0)
        live.first_wrong = registers[REG_RIP];
}

static void step_through(const char *variant, uint64_t red_zone_bytes) {
    int (*run)(int) = load(variant, "subject_run");
    Dl_info where = {};

    live.red_zone_bytes = red_zone_bytes;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3" ::: "memory");
    run(8);
    live.stop = true;
    __asm__ volatile("nop" ::: "memory");

    dladdr((void *)live.first_wrong, &where);
    cr_assert_gt(live.n_steps, 1000);
    cr_assert_eq(live.n_wrong, 0, "%zu of %zu stacks are wrong, the first at %s+%#lx", live.n_wrong,
                 live.n_steps, where.dli_fname, live.first_wrong - (uintptr_t)where.dli_fbase);
}

#define STEPPING_TEST(name, variant, red_zone_bytes)                                                         \
    Test(unwind_live, every_instruction_has_its_exact_stack_##name) {                                        \
        step_through(variant, red_zone_bytes);                                                               \
    }

STEPPING_TEST(without_frame_pointers, "plain", RED_ZONE_BYTES)
STEPPING_TEST(when_the_red_zone_is_not_copied, "frame-pointer", 0)
STEPPING_TEST(when_linked_by_lld, "lld", RED_ZONE_BYTES)
STEPPING_TEST(without_eh_frame_hdr, "no-header", RED_ZONE_BYTES)
STEPPING_TEST(with_a_compressed_debug_frame, "debug-frame", RED_ZONE_BYTES)
STEPPING_TEST(without_cfi, "no-cfi", RED_ZONE_BYTES)
STEPPING_TEST(without_cfi_or_symbols, "no-cfi-stripped", RED_ZONE_BYTES)
STEPPING_TEST(without_cfi_or_optimization, "no-cfi-unoptimized", RED_ZONE_BYTES)
STEPPING_TEST(without_cfi_symbols_or_frame_pointers, "nothing", RED_ZONE_BYTES)

static void capture(void) {
    ucontext_t context;

    getcontext(&context);
    uint64_t sp = context.uc_mcontext.gregs[REG_RSP], base = (uintptr_t)live.signal_stack.ss_sp;
    StackPiece pieces[] = {piece_of(sp, live.self.stack_end), {}};
    if (base) {
        pieces[0] = piece_of(sp, base + live.signal_stack.ss_size);
        pieces[1] = piece_of(live.last_sp, live.self.stack_end);
    }
    self_unwind(&live.self, &context, pieces, base ? 2 : 1, &live.stack);
}

Test(unwind_live, a_stack_is_whole_up_to_the_last_frame_that_fits) {
    void (*recurse)(int, void (*)(void)) = load("plain", "subject_recurse");
    const Unwound *unwound = &live.stack.unwound;

    recurse(0, capture);
    int room = UNWIND_FRAMES_MAX - (int)unwound->n_frames;
    recurse(room, capture);
    cr_assert(unwound->n_frames == UNWIND_FRAMES_MAX && unwound->truncation == TRUNCATION_NONE);
    recurse(room + 1, capture);
    cr_assert(unwound->n_frames == UNWIND_FRAMES_MAX && unwound->truncation == TRUNCATION_DEPTH);
}

static void capture_and_escape(void) {
    capture();
    longjmp(live.escape, 1);
}

Test(unwind_live, a_call_that_ends_its_function_is_unwound_by_that_function) {
    void (*never_return)(void (*)(void)) = load("plain", "subject_never_return");

    if (setjmp(live.escape) == 0)
        never_return(capture_and_escape);
    cr_assert_eq(live.stack.unwound.truncation, TRUNCATION_NONE);
}

static void on_trap(int signal, siginfo_t *info, void *data) {
    live.last_pc = ((ucontext_t *)data)->uc_mcontext.gregs[REG_RIP];
    live.last_sp = ((ucontext_t *)data)->uc_mcontext.gregs[REG_RSP];
    capture();
    __asm__ volatile("");
}

static void check_signal_frames(int flags) {
    const Stack *stack = &live.stack;
    size_t i = 1;

    self_init(&live.self);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | flags}, NULL);
    __asm__ volatile("int3" ::: "memory");

    cr_assert_eq(stack->unwound.truncation, TRUNCATION_NONE);
    while (i < stack->unwound.n_frames && stack->frames[i].role == FRAME_RETURN)
        i++;
    cr_assert_eq(stack->frames[i].role, FRAME_TRAMPOLINE);
    cr_assert_eq(stack->frames[i + 1].role, FRAME_INTERRUPTED);
    cr_assert_eq(stack->frames[i + 1].address, live.last_pc);
    cr_assert_eq(stack->frames[i + 2].role, FRAME_RETURN);
}

Test(unwind_live, a_signal_handler_leads_to_the_interrupted_instruction) {
    check_signal_frames(0);
}

Test(unwind_live, a_handler_on_a_signal_stack_leads_back_to_the_thread) {
    static char bytes[256 * KIB];
    stack_t previous;

    live.signal_stack = (stack_t){.ss_sp = bytes, .ss_size = sizeof(bytes)};
    cr_assert_eq(sigaltstack(&live.signal_stack, &previous), 0);
    check_signal_frames(SA_ONSTACK);
    sigaltstack(&previous, NULL);
}

static void *thread_main(void *data) {
    self_init(&live.self);
    capture();
    return NULL;
}

Test(unwind_live, a_thread_is_whole_at_its_entry) {
    pthread_t thread;

    cr_assert_eq(pthread_create(&thread, NULL, thread_main, NULL), 0);
    pthread_join(thread, NULL);
    cr_assert_eq(live.stack.unwound.truncation, TRUNCATION_NONE);
    cr_assert_geq(live.stack.unwound.n_frames, 3);
}
