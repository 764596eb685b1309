/* arm64: the kernel's register layout, and the registers that the unwinder knows by role. */
#include <asm/perf_regs.h>
#include <asm/ptrace.h>

#include "daemon/unwind/arch.h"

/* DWARF, perf and struct pt_regs all count the same way. */
enum {
    X0 = 0,
    FP = 29,
    SP = 31,
    PC = 32,
};

const uint64_t arch_perf_register_mask = (UINT64_C(1) << PERF_REG_ARM64_MAX) - 1;

/* The ABI lets a frame record lie anywhere in its frame. Code generators put it at the top. */
const ArchUnwind arch_unwind = {
    .sp = SP,
    .fp = FP,
    .pc = PC,
    .result = X0,
    .record_rule = {.kind = RULE_STEP,
                    .n_saves = 1,
                    .cfa = {.kind = LOCATION_IS_REGISTER, .operand = FP, .offset = 16},
                    .return_address = {.kind = LOCATION_AT_CFA, .offset = -8}},
    .record_save = {.kind = LOCATION_AT_CFA, .target = FP, .offset = -16},
};

/* These values do not show a 32-bit task. The sample's ABI field does. */
bool arch_registers_from_perf(Cursor *values, Registers *ret) {
    Registers registers = {.known = UINT32_MAX};

    cursor_read(values, registers.values, sizeof(registers.values));
    registers.pc = cursor_u64(values);
    if (values->failed)
        return false;
    *ret = registers;
    return true;
}

bool arch_registers_from_kernel(Cursor *pt_regs, Registers *ret) {
    Registers registers;

    if (!arch_registers_from_perf(pt_regs, &registers))
        return false;

    uint64_t pstate = cursor_u64(pt_regs);
    if (pt_regs->failed || pstate & PSR_MODE32_BIT)
        return false;
    *ret = registers;
    return true;
}

uint64_t arch_stack_pointer(const Registers *registers) {
    return registers->values[SP];
}

/* Which bits hold the code depends on the kernel's address size, so the processor is asked. XPACLRI needs no
 * key, and does nothing where there is no pointer authentication. */
uint64_t arch_strip_signature(uint64_t return_address) {
    register uint64_t link __asm__("x30") = return_address;

    __asm__("hint #7" : "+r"(link));
    return link;
}
