/* x86-64. */
#include <elf.h>

#include "daemon/cfi/arch.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

const ArchCfi arch_cfi = {
    .machine = EM_X86_64,
    .sp = RSP,
    .pc = RIP,
    .callee_saved = 1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
};
