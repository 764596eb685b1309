/* x86-64: the kernel's two register layouts, and the registers that the unwinder knows by role. */
#include <asm/perf_regs.h>

#include "daemon/unwind/arch.h"
#include "daemon/unwind/registers-x86_64.h"

/* What the kernel's layouts hold besides. */
enum {
    CS = RIP + 1,
    OTHER
};

#define USER_CS_64_BIT 0x33

/* struct pt_regs. The others are orig_ax, flags and ss. */
static const uint8_t kernel_order[] = {R15, R14, R13, R12, RBP,   RBX, R11, R10,   R9,  R8,   RAX,
                                       RCX, RDX, RSI, RDI, OTHER, RIP, CS,  OTHER, RSP, OTHER};

/* enum perf_event_x86_regs, as far as the mask selects. */
static const uint8_t perf_order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP,
                                     CS,  R8,  R9,  R10, R11, R12, R13, R14, R15};

#define PERF_BITS(first, last) ((UINT64_C(2) << PERF_REG_X86_##last) - (UINT64_C(1) << PERF_REG_X86_##first))

const uint64_t arch_perf_register_mask = PERF_BITS(AX, IP) | PERF_BITS(CS, CS) | PERF_BITS(R8, R15);

#define PUSH_RBP "\x55"
#define ANY_4_BYTES "????"
#define RET "\xc3"
/* HotSpot touches the pages below a frame before it builds it, and polls after it has taken it down. */
#define TOUCH_STACK "\x89\x84\x24" ANY_4_BYTES
#define COMPARE_RSP "\x49\x3b\xa7" ANY_4_BYTES
#define JUMP_IF_ABOVE "\x0f\x87" ANY_4_BYTES

#define RETURNS_FROM(depth)                                                                                  \
    {                                                                                                        \
        .kind = RULE_STEP, .kept = 1 << RBP,                                                                 \
        .cfa = {.kind = LOCATION_IS_REGISTER, .operand = RSP, .offset = (depth)}, .return_address = {        \
            .kind = LOCATION_AT_CFA,                                                                         \
            .offset = -8                                                                                     \
        }                                                                                                    \
    }

static const FramelessCode frameless[] = {
    {PUSH_RBP "\x48\x89\xe5", RETURNS_FROM(8)},
    {PUSH_RBP "\x48\x8b\xec", RETURNS_FROM(8)},
    {"\x48\x89\xe5", RETURNS_FROM(16)}, /* mov %rsp, %rbp, in its two encodings */
    {"\x48\x8b\xec", RETURNS_FROM(16)},
    {RET, RETURNS_FROM(8)},
    {"\xc2", RETURNS_FROM(8)}, /* a return that pops arguments */
    {TOUCH_STACK PUSH_RBP, RETURNS_FROM(8)},
    {COMPARE_RSP JUMP_IF_ABOVE RET, RETURNS_FROM(8)},
    {JUMP_IF_ABOVE RET, RETURNS_FROM(8)},
};

const ArchUnwind arch_unwind = {
    .sp = RSP,
    .fp = RBP,
    .pc = RIP,
    .result = RAX,
    .red_zone_bytes = 128,
    .record_rule = {.kind = RULE_STEP,
                    .n_saves = 1,
                    .cfa = {.kind = LOCATION_IS_REGISTER, .operand = RBP, .offset = 16},
                    .return_address = {.kind = LOCATION_AT_CFA, .offset = -8}},
    .record_save = {.kind = LOCATION_AT_CFA, .target = RBP, .offset = -16},
    .frameless = frameless,
    .n_frameless = ELEMENTSOF(frameless),
};

static bool registers_read(Cursor *cursor, const uint8_t *order, size_t n, Registers *ret) {
    uint64_t words[OTHER + 1] = {};

    for (size_t i = 0; i < n; i++)
        words[order[i]] = cursor_u64(cursor);
    /* With FRED, the upper bits of the selector's word hold other state. */
    if (cursor->failed || (uint16_t)words[CS] != USER_CS_64_BIT)
        return false;

    *ret = (Registers){.pc = words[RIP], .known = (1U << RIP) - 1};
    memcpy(ret->values, words, RIP * sizeof(words[0]));
    return true;
}

bool arch_registers_from_kernel(Cursor *pt_regs, Registers *ret) {
    return registers_read(pt_regs, kernel_order, ELEMENTSOF(kernel_order), ret);
}

bool arch_registers_from_perf(Cursor *values, Registers *ret) {
    return registers_read(values, perf_order, ELEMENTSOF(perf_order), ret);
}

uint64_t arch_stack_pointer(const Registers *registers) {
    return registers->values[RSP];
}

uint64_t arch_strip_signature(uint64_t return_address) {
    return return_address;
}
