#include "client/verify/decoder.h"
#include "base/log.h"

#define SONAME_OF(major) "libcapstone.so." #major
#define SONAME(major) SONAME_OF(major)

int decoder_init(Decoder *decoder, const char *architecture) {
    static const Arch *const arches[] = {&arch_x86_64, &arch_arm64, NULL};
    static const LibrarySymbol symbols[] = {
        LIBRARY_SYMBOL(Decoder, cs_open),   LIBRARY_SYMBOL(Decoder, cs_option),
        LIBRARY_SYMBOL(Decoder, cs_malloc), LIBRARY_SYMBOL(Decoder, cs_disasm_iter),
        LIBRARY_SYMBOL(Decoder, cs_free),   LIBRARY_SYMBOL(Decoder, cs_close),
    };

    for (const Arch *const *arch = arches; *arch; arch++)
        if (streq((*arch)->name, architecture))
            decoder->arch = *arch;
    if (!decoder->arch)
        return log_error_errno(
            EOPNOTSUPP,
            "Cannot check code of the architecture \"%s\". Give a profile from x86_64 or aarch64.",
            architecture);

    const char *failure = library_load(SONAME(CS_API_MAJOR), symbols, ELEMENTSOF(symbols), decoder);
    if (failure)
        return log_error_errno(ELIBACC, "Cannot load the disassembler: %s. Install capstone.", failure);
    if (decoder->cs_open(decoder->arch->capstone_arch, decoder->arch->capstone_mode, &decoder->handle) !=
            CS_ERR_OK ||
        decoder->cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) != CS_ERR_OK)
        return log_error_errno(EOPNOTSUPP, "This capstone cannot decode %s. Install a full build of it.",
                               architecture);

    decoder->scratch = decoder->cs_malloc(decoder->handle);
    return decoder->scratch ? 0 : log_oom();
}

void decoder_deinit(Decoder *decoder) {
    if (decoder->scratch)
        decoder->cs_free(TAKE_PTR(decoder->scratch), 1);
    if (decoder->handle)
        decoder->cs_close(&decoder->handle);
}

bool decoder_next(const Decoder *decoder, Reader *reader, Instruction *ret) {
    const Arch *arch = decoder->arch;
    Instruction instruction = {.end = reader->address};
    Cursor bytes = reader->bytes;

    if (bytes.left < arch->size_min)
        return false;
    if (decoder->cs_disasm_iter(decoder->handle, &bytes.at, &bytes.left, &instruction.end, decoder->scratch))
        arch->classify(decoder->scratch, &reader->trail, &instruction);
    else if (arch->classify_unknown) {
        instruction.end = reader->address + arch->size_min;
        arch->classify_unknown(reader->bytes, &instruction);
        reader->trail = (Trail){};
    } else
        return false;

    cursor_take(&reader->bytes, instruction.end - reader->address);
    reader->address = instruction.end;
    *ret = instruction;
    return true;
}
