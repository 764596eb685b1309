#include "client/verify/code.h"

#define STUB_MAX_BYTES 32
/* Between two functions. */
#define PADDING_MAX_BYTES 64

int code_new(const Decoder *decoder, ElfFile *file, Code **ret) {
    _cleanup_(code_freep) Code *code = calloc(1, sizeof(*code));

    if (!code) {
        elf_file_free(file);
        return -ENOMEM;
    }
    *code = (Code){.decoder = decoder, .file = file};
    if (layout_init(&code->layout, file, decoder->arch) < 0)
        return -ENOMEM;
    code->bodies = calloc(code->layout.functions.n + 1, sizeof(Body));
    if (!code->bodies)
        return -ENOMEM;
    *ret = TAKE_PTR(code);
    return 0;
}

void code_free(Code *code) {
    if (!code)
        return;
    for (size_t i = 0; code->bodies && i < code->layout.functions.n; i++) {
        vec_deinit(&code->bodies[i].calls);
        vec_deinit(&code->bodies[i].exits);
    }
    free(code->bodies);
    layout_deinit(&code->layout);
    elf_file_free(code->file);
    free(code);
}

static Reader read_at(const Code *code, uint64_t address, uint64_t size_max) {
    Cursor bytes = elf_file_code_at(code->file, address);

    return (Reader){cursor_slice(&bytes, MIN(size_max, bytes.left)), .address = address};
}

static uint64_t skip_padding(const Code *code, uint64_t address) {
    Reader reader = read_at(code, address, PADDING_MAX_BYTES);
    Instruction instruction;

    while (!ranges_find(&code->layout.functions, address) &&
           decoder_next(code->decoder, &reader, &instruction) && instruction.flow == FLOW_PADDING)
        address = instruction.end;
    return address;
}

static int add_instruction(Body *body, Instruction instruction) {
    bool stays_inside = instruction.aim == AIM_DIRECT && range_contains(body->range, instruction.target);

    if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH)
        return stays_inside ? 0 : VEC_PUSH(&body->exits, instruction);
    if (instruction.flow != FLOW_CALL)
        return 0;
    /* A call into its own middle is how a retpoline jumps: it replaces the return address, and returns. */
    if (stays_inside && instruction.target != body->range.start &&
        VEC_PUSH(&body->exits, (Instruction){.aim = AIM_UNKNOWN}) < 0)
        return -ENOMEM;
    return VEC_PUSH(&body->calls, instruction);
}

static int decode_body(const Code *code, Body *body) {
    Reader reader = read_at(code, body->range.start, body->range.end - body->range.start);
    Flow last = FLOW_NEXT;

    for (Instruction instruction; decoder_next(code->decoder, &reader, &instruction);) {
        if (add_instruction(body, instruction) < 0)
            return -ENOMEM;
        if (instruction.flow != FLOW_PADDING)
            last = instruction.flow;
    }

    body->is_whole = reader.address == body->range.end;
    if (!body->is_whole)
        return VEC_PUSH(&body->exits, (Instruction){.aim = AIM_UNKNOWN});
    /* A call at the very end is one that does not return. */
    if (last == FLOW_NEXT || last == FLOW_BRANCH)
        return VEC_PUSH(&body->exits,
                        (Instruction){.aim = AIM_DIRECT, .target = skip_padding(code, body->range.end)});
    return 0;
}

int code_body_at(Code *code, uint64_t address, const Body **ret) {
    const Range *range = ranges_find(&code->layout.functions, address);
    Body *body = range ? &code->bodies[range - code->layout.functions.items] : NULL;

    if (body && !body->is_decoded) {
        *body = (Body){.range = *range, .is_decoded = true};
        if (decode_body(code, body) < 0)
            return -ENOMEM;
    }
    *ret = body;
    return 0;
}

bool code_stub_at(const Code *code, uint64_t address, Instruction *ret_jump) {
    Reader reader = read_at(code, address, STUB_MAX_BYTES);

    for (Instruction instruction; decoder_next(code->decoder, &reader, &instruction);) {
        if (instruction.flow == FLOW_JUMP)
            *ret_jump = instruction;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_PADDING)
            return instruction.flow == FLOW_JUMP;
    }
    return false;
}

/* Whether any run of bytes that ends at the address is a call. */
static bool decode_call_backwards(const Code *code, uint64_t address, Instruction *ret_call) {
    const Arch *arch = code->decoder->arch;

    for (unsigned size = arch->size_min; size <= arch->size_max && address % arch->size_min == 0; size++) {
        Reader reader = read_at(code, address - size, size);

        if (decoder_next(code->decoder, &reader, ret_call) && ret_call->flow == FLOW_CALL &&
            ret_call->end == address)
            return true;
    }
    return false;
}

static int compare_ends(const void *a, const void *b) {
    return COMPARE(((const Instruction *)a)->end, ((const Instruction *)b)->end);
}

int code_site_before(Code *code, uint64_t return_address, Instruction *ret_call) {
    const Arch *arch = code->decoder->arch;
    const Body *body;

    if (code_body_at(code, return_address - 1, &body) < 0)
        return -ENOMEM;

    const Instruction *call =
        body ? VEC_SEARCH(&body->calls, &(Instruction){.end = return_address}, compare_ends) : NULL;
    if (call) {
        *ret_call = *call;
        return SITE_CALL;
    }
    if ((body && body->is_whole) || !decode_call_backwards(code, return_address, ret_call))
        return SITE_NO_CALL;
    return arch->size_min == arch->size_max ? SITE_CALL : SITE_AMBIGUOUS;
}
