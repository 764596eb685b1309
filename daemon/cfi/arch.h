/* What differs between architectures, as far as building tables goes. Each has one file that implements this.
 */
#pragma once

#include "daemon/cfi/builder.h"

/* Registers go by their DWARF numbers. */
typedef struct ArchCfi {
    uint16_t machine; /* EM_* */
    unsigned sp, pc;
    uint32_t callee_saved;
} ArchCfi;

extern const ArchCfi arch_cfi;
