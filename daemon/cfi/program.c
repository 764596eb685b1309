/* The interpreter of CFA programs: one pass, which adds a row whenever the address advances. Anything wrong
 * fails the cursor over the program. Registers that the unwinder does not track are read and ignored. */
#include "daemon/cfi/program.h"

#include <dwarf.h>

#include "daemon/cfi/arch.h"

#define REMEMBERED_STATES_MAX 32

#define PRIMARY_OPCODE_MASK 0xc0

typedef struct Program {
    Builder *builder;
    const CfiSection *section;
    const Cie *cie;
    Cursor code;
    bool is_fde;
    uint64_t address;
    FrameState state;
    FrameState *remembered;
    size_t n_remembered;
} Program;

static uint64_t read_encoded(Cursor *cursor, uint8_t format) {
    switch (format) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        return cursor_leb128(cursor, format == DW_EH_PE_sleb128);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_read_pointer(const CfiSection *section, Cursor *cursor, uint8_t encoding) {
    uint64_t here = section->address + ((uintptr_t)cursor->at - (uintptr_t)section->bytes.at);
    uint64_t value = read_encoded(cursor, encoding & POINTER_FORMAT_MASK);

    switch (encoding & ~POINTER_FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return value;
    case DW_EH_PE_pcrel:
        return here + value;
    case DW_EH_PE_datarel:
        return section->address + value;
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* Compilers do not say that an epilogue has popped a register, since its slot stays intact in the red zone.
 * But not every sampler copies the red zone. A slot that has left the frame has been read back. */
static bool was_popped(FrameState *state, unsigned number) {
    const Location *save = &state->saves[number];
    bool below_sp = save->kind == LOCATION_AT_CFA && state->cfa.kind == LOCATION_IS_REGISTER &&
                    state->cfa.operand == arch_cfi.sp && (int64_t)save->offset + state->cfa.offset < 0;

    if (!below_sp)
        state->in_frame |= 1U << number;
    return below_sp && state->in_frame >> number & 1;
}

static uint32_t intern_state(Program *p) {
    FrameState *state = &p->state;
    unsigned column = p->cie->return_register;
    uint32_t column_bit = 1U << column;
    Rule rule = {.kind = RULE_STEP, .flags = state->flags, .kept = state->kept, .cfa = state->cfa};
    Location saves[REGISTERS_MAX];

    if (state->saved & column_bit)
        rule.return_address = state->saves[column];
    else if (column != arch_cfi.pc)
        rule.return_address = (Location){.kind = LOCATION_IS_REGISTER, .operand = (uint16_t)column};
    else
        return RULE_ID_NONE;
    if (rule.return_address.kind == LOCATION_UNDEFINED)
        return builder_add_rule(p->builder, (Rule){.kind = RULE_ROOT}, NULL);
    if (rule.cfa.kind == LOCATION_UNDEFINED)
        return RULE_ID_NONE;

    for (uint32_t left = state->saved & ~column_bit; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);

        if (was_popped(state, number))
            rule.kept |= 1U << number;
        else if (state->saves[number].kind != LOCATION_UNDEFINED)
            saves[rule.n_saves++] = state->saves[number];
    }
    return builder_add_rule(p->builder, rule, saves);
}

static void advance_to(Program *p, uint64_t address) {
    if (!p->is_fde || address < p->address)
        return cursor_fail(&p->code);
    builder_add_row(p->builder, p->address, intern_state(p));
    p->address = address;
}

static void advance(Program *p, uint64_t delta) {
    advance_to(p, p->address + delta * p->cie->code_alignment);
}

static int32_t scaled(Program *p, int64_t value, int64_t factor) {
    int32_t product;

    if (__builtin_mul_overflow(value, factor, &product))
        cursor_fail(&p->code);
    return product;
}

static int32_t read_offset(Program *p, bool is_signed, int64_t factor) {
    return scaled(p, (int64_t)cursor_leb128(&p->code, is_signed), factor);
}

static Location read_cfa_relative(Program *p, LocationKind kind, bool is_signed) {
    return (Location){.kind = kind, .offset = read_offset(p, is_signed, p->cie->data_alignment)};
}

static Location read_expression(Program *p, LocationKind kind) {
    Cursor code = cursor_slice(&p->code, cursor_uleb128(&p->code));
    Location location = builder_add_expression(p->builder, kind, code);

    if (location.kind == LOCATION_UNDEFINED)
        cursor_fail(&p->code);
    return location;
}

static void set_bit(uint32_t *mask, uint64_t number, bool value) {
    *mask = (*mask & ~(1U << number)) | (uint32_t)value << number;
}

static void set_register(Program *p, uint64_t number, Location location, bool saved, bool kept) {
    if (number >= REGISTERS_MAX)
        return;
    location.target = (uint8_t)number;
    p->state.saves[number] = location;
    set_bit(&p->state.saved, number, saved);
    set_bit(&p->state.kept, number, kept);
    set_bit(&p->state.in_frame, number, false);
}

static void save(Program *p, uint64_t number, Location location) {
    set_register(p, number, location, true, false);
}

static void restore(Program *p, uint64_t number) {
    const FrameState *initial = &p->cie->initial;

    if (number < REGISTERS_MAX)
        set_register(p, number, initial->saves[number], initial->saved >> number & 1,
                     initial->kept >> number & 1);
}

static void save_in_register(Program *p, uint64_t number, uint64_t other) {
    if (other < REGISTERS_MAX)
        save(p, number, (Location){.kind = LOCATION_IS_REGISTER, .operand = (uint16_t)other});
    else if (number == p->cie->return_register)
        cursor_fail(&p->code); /* "undefined" would make this a root */
    else
        save(p, number, (Location){.kind = LOCATION_UNDEFINED});
}

/* The instructions whose first operand is the register that they describe. */
static void describe_register(Program *p, uint8_t op, uint64_t number) {
    Location location;

    switch (op) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return save(p, number, read_cfa_relative(p, LOCATION_AT_CFA, op == DW_CFA_offset_extended_sf));
    case DW_CFA_GNU_negative_offset_extended:
        location = read_cfa_relative(p, LOCATION_AT_CFA, false);
        location.offset = scaled(p, location.offset, -1);
        return save(p, number, location);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return save(p, number, read_cfa_relative(p, LOCATION_IS_CFA, op == DW_CFA_val_offset_sf));
    case DW_CFA_expression:
        return save(p, number, read_expression(p, LOCATION_AT_EXPRESSION));
    case DW_CFA_val_expression:
        return save(p, number, read_expression(p, LOCATION_IS_EXPRESSION));
    case DW_CFA_register:
        return save_in_register(p, number, cursor_uleb128(&p->code));
    case DW_CFA_undefined:
        return save(p, number, (Location){.kind = LOCATION_UNDEFINED});
    case DW_CFA_same_value:
        return set_register(p, number, (Location){}, false, true);
    case DW_CFA_restore_extended:
        return restore(p, number);
    default:
        return cursor_fail(&p->code);
    }
}

static void set_cfa_register(Program *p) {
    uint64_t number = cursor_uleb128(&p->code);

    if (number >= REGISTERS_MAX)
        return cursor_fail(&p->code);
    p->state.cfa.kind = LOCATION_IS_REGISTER;
    p->state.cfa.operand = (uint16_t)number;
    p->state.cfa.offset = p->state.cfa_offset;
}

static void set_cfa_offset(Program *p, bool factored) {
    p->state.cfa_offset = read_offset(p, factored, factored ? p->cie->data_alignment : 1);
    if (p->state.cfa.kind == LOCATION_IS_REGISTER)
        p->state.cfa.offset = p->state.cfa_offset;
}

static void remember_state(Program *p) {
    if (p->n_remembered == REMEMBERED_STATES_MAX)
        return cursor_fail(&p->code);
    p->remembered[p->n_remembered++] = p->state;
}

static void restore_state(Program *p) {
    if (p->n_remembered == 0)
        return cursor_fail(&p->code);
    p->state = p->remembered[--p->n_remembered];
}

static void execute(Program *p, uint8_t op) {
    uint8_t operand = op & ~PRIMARY_OPCODE_MASK;

    switch (op & PRIMARY_OPCODE_MASK ? op & PRIMARY_OPCODE_MASK : op) {
    case DW_CFA_nop:
        return;
    case DW_CFA_advance_loc:
        return advance(p, operand);
    case DW_CFA_advance_loc1:
        return advance(p, cursor_u8(&p->code));
    case DW_CFA_advance_loc2:
        return advance(p, cursor_u16(&p->code));
    case DW_CFA_advance_loc4:
        return advance(p, cursor_u32(&p->code));
    case DW_CFA_set_loc:
        return advance_to(p, cfi_read_pointer(p->section, &p->code, p->cie->pointer_encoding));
    case DW_CFA_offset:
        return describe_register(p, DW_CFA_offset_extended, operand);
    case DW_CFA_restore:
        return restore(p, operand);
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        set_cfa_register(p);
        return set_cfa_offset(p, op == DW_CFA_def_cfa_sf);
    case DW_CFA_def_cfa_register:
        return set_cfa_register(p);
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        return set_cfa_offset(p, op == DW_CFA_def_cfa_offset_sf);
    case DW_CFA_def_cfa_expression:
        p->state.cfa = read_expression(p, LOCATION_IS_EXPRESSION);
        return;
    case DW_CFA_remember_state:
        return remember_state(p);
    case DW_CFA_restore_state:
        return restore_state(p);
    case DW_CFA_GNU_args_size:
        return (void)cursor_uleb128(&p->code);
    case DW_CFA_AARCH64_negate_ra_state:
        return; /* every return address is stripped, which also serves code that has no CFI */
    default:
        return describe_register(p, op, cursor_uleb128(&p->code));
    }
}

static bool program_run(Program *p) {
    /* Not part of the Program, which is zeroed for every FDE. */
    FrameState remembered[REMEMBERED_STATES_MAX];

    p->remembered = remembered;
    p->state = p->cie->initial;
    while (p->code.left)
        execute(p, cursor_u8(&p->code));
    p->remembered = NULL;
    return !p->code.failed;
}

bool program_run_cie(Builder *builder, const CfiSection *section, Cie *cie, Cursor code) {
    Program program = {.builder = builder, .section = section, .cie = cie, .code = code};

    cie->initial.kept = arch_cfi.callee_saved;
    if (!program_run(&program))
        return false;
    cie->initial = program.state;
    return true;
}

bool program_run_fde(Builder *builder, const CfiSection *section, const Cie *cie, Cursor code,
                     uint64_t start) {
    Program program = {
        .builder = builder, .section = section, .cie = cie, .code = code, .is_fde = true, .address = start};

    if (!program_run(&program))
        return false;
    advance(&program, 0);
    return true;
}
