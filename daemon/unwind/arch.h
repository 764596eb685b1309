/* What differs between architectures, as far as unwinding goes. Each has one file that implements this. */
#pragma once

#include "base/cursor.h"
#include "daemon/unwind/format.h"

/* General registers by DWARF number. */
#define REGISTERS_MAX 32

typedef struct Registers {
    uint64_t pc;
    uint64_t values[REGISTERS_MAX];
    uint32_t known; /* bit n: values[n] is valid */
} Registers;

/* For perf_event_attr.sample_regs_user. */
extern const uint64_t arch_perf_register_mask;

/* Each returns false for a task that is not a native 64-bit one. */
bool arch_registers_from_kernel(Cursor *pt_regs, Registers *ret);
/* Consumes one value for each bit of arch_perf_register_mask. */
bool arch_registers_from_perf(Cursor *values, Registers *ret);

uint64_t arch_stack_pointer(const Registers *registers);

/* Removes a pointer authentication code, if there is one. */
uint64_t arch_strip_signature(uint64_t return_address);

/* Instructions in generated code at which the frame pointer is still, or again, the caller's. */
typedef struct FramelessCode {
    const char *pattern; /* bytes, where '?' is any */
    Rule rule;           /* without saves */
} FramelessCode;

typedef struct ArchUnwind {
    unsigned sp, fp;
    unsigned pc;     /* the number by which expressions ask for the program counter */
    unsigned result; /* of a system call */
    uint64_t red_zone_bytes;
    /* Steps over a frame record, the two words that the frame pointer points to. It has this one save. */
    Rule record_rule;
    Location record_save;
    const FramelessCode *frameless;
    size_t n_frameless;
} ArchUnwind;

extern const ArchUnwind arch_unwind;
