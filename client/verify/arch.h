/* What verifying needs to know of an instruction set. Each has one file, and all are always built: a profile
 * is checked by its own architecture, not by the host's. */
#pragma once

#include <capstone.h>

#include "base/cursor.h"

typedef enum Flow {
    FLOW_NEXT,
    FLOW_PADDING,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH, /* a jump that may not be taken */
    FLOW_END,    /* a return or a trap */
} Flow;

typedef enum Aim {
    AIM_UNKNOWN, /* known only at run time */
    AIM_DIRECT,  /* at `target` */
    AIM_SLOT,    /* at whatever the pointer at `target` holds */
} Aim;

typedef struct Instruction {
    uint64_t end; /* the address after it */
    uint64_t target;
    Flow flow;
    Aim aim;
} Instruction;

/* What the instructions just before have left in one register, where it takes several to reach a slot. It
 * starts zeroed. */
typedef struct Trail {
    unsigned page_register, slot_register;
    uint64_t page, slot;
} Trail;

typedef struct Arch {
    const char *name; /* as in a profile */
    uint16_t machine;
    cs_arch capstone_arch;
    cs_mode capstone_mode;
    uint32_t import_relocations[2]; /* those that fill a slot with a symbol's address */
    unsigned size_min, size_max;    /* of an instruction; if they are equal, decoding can start anywhere */

    /* Fills in the flow, aim and target. */
    void (*classify)(const cs_insn *decoded, Trail *trail, Instruction *instruction);
    /* Optional: the same for an instruction of `size_min` bytes that capstone does not know. */
    void (*classify_unknown)(Cursor bytes, Instruction *instruction);
} Arch;

extern const Arch arch_arm64;
extern const Arch arch_x86_64;
