/* One binary's machine code. A function is decoded from its start, once, when it is first needed. */
#pragma once

#include "client/verify/decoder.h"
#include "client/verify/layout.h"

/* What a function does with control. */
typedef struct Body {
    Range range;
    VEC(Instruction) calls; /* by address */
    VEC(Instruction) exits; /* the ways out that leave no frame: jumps, and running on past the end */
    bool is_decoded;
    bool is_whole; /* every byte was part of a known instruction; if not, there is an unknown exit */
} Body;

typedef struct Code {
    const Decoder *decoder;
    ElfFile *file;
    Layout layout;
    Body *bodies; /* by function */
} Code;

typedef enum Site {
    SITE_CALL, /* a call ends there */
    SITE_NO_CALL,
    SITE_AMBIGUOUS, /* the bytes before it can be read as a call, but where instructions start is not known */
} Site;

/* Takes over the file. */
int code_new(const Decoder *decoder, ElfFile *file, Code **ret);
void code_free(Code *code);
DEFINE_CLEANUP(Code *, code_free);

/* Yields NULL for an address in no known function. */
int code_body_at(Code *code, uint64_t address, const Body **ret);

/* Decodes the PLT stub that starts at the address, up to its jump. Returns false if there is none. */
bool code_stub_at(const Code *code, uint64_t address, Instruction *ret_jump);

/* Returns a Site, with the call for SITE_CALL, or -ENOMEM. */
int code_site_before(Code *code, uint64_t return_address, Instruction *ret_call);
