/* Finds what an ELF file says about its code, and feeds it to the builder in order of authority: .eh_frame,
 * then .debug_frame. Section headers are optional. */
#include "daemon/cfi/cfi.h"

#include <gelf.h>

#include "daemon/cfi/arch.h"
#include "daemon/cfi/entries.h"

#define DEBUG_FRAME_BYTES_MAX (256 * MIB)
/* The kernel loads no file with more. */
#define PROGRAM_HEADERS_MAX (64 * KIB / sizeof(Elf32_Phdr))

typedef struct Source {
    Elf *elf;
    GElf_Ehdr header;
    Cursor file;
    size_t n_program_headers, section_names;
    Builder builder;
    bool corrupt;
} Source;

static void source_deinit(Source *source) {
    builder_deinit(&source->builder);
}

/* As much of the range as the file has. */
static Cursor source_bytes(const Source *source, uint64_t offset, uint64_t size) {
    Cursor file = source->file;

    cursor_take(&file, offset);
    return cursor_slice(&file, MIN(size, file.left));
}

/* Steps *index, which starts at 0, to the next program header of a type. */
static bool next_segment(const Source *source, uint32_t type, size_t *index, GElf_Phdr *ret) {
    while (*index < source->n_program_headers)
        if (gelf_getphdr(source->elf, (int)(*index)++, ret) && ret->p_type == type)
            return true;
    return false;
}

/* From an address to the end of its segment. */
static Cursor loaded_bytes(const Source *source, uint64_t address) {
    GElf_Phdr segment;

    for (size_t i = 0; next_segment(source, PT_LOAD, &i, &segment);) {
        uint64_t skipped = address - segment.p_vaddr;
        if (skipped < segment.p_filesz)
            return source_bytes(source, segment.p_offset + skipped, segment.p_filesz - skipped);
    }
    return (Cursor){.failed = true};
}

static const char *section_name(const Source *source, const GElf_Shdr *header) {
    return elf_strptr(source->elf, source->section_names, header->sh_name) ?: "";
}

static Elf_Scn *find_section(const Source *source, const char *name, GElf_Shdr *ret) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(source->elf, section));)
        if (gelf_getshdr(section, ret) && ret->sh_type != SHT_NOBITS &&
            streq(section_name(source, ret), name))
            return section;
    return NULL;
}

static void read_segments(Source *source) {
    GElf_Phdr segment;

    for (size_t i = 0; next_segment(source, PT_LOAD, &i, &segment);)
        if (segment.p_flags & PF_X && segment.p_filesz &&
            segment.p_vaddr + segment.p_filesz > segment.p_vaddr)
            builder_add_segment(&source->builder, (TableSegment){.address = segment.p_vaddr,
                                                                 .offset = segment.p_offset,
                                                                 .size = segment.p_filesz});
}

static bool read_eh_frame(Source *source) {
    CfiSection section = {}, index = {};
    uint64_t n_fdes;
    GElf_Shdr header;
    GElf_Phdr segment;

    if (find_section(source, ".eh_frame", &header)) {
        section.address = header.sh_addr;
        section.bytes = source_bytes(source, header.sh_offset, header.sh_size);
        return entries_read(&source->builder, &section, UINT64_MAX) && section.bytes.left == header.sh_size;
    }
    if (!next_segment(source, PT_GNU_EH_FRAME, &(size_t){0}, &segment) || segment.p_filesz == 0)
        return true;

    index.address = segment.p_vaddr;
    index.bytes = source_bytes(source, segment.p_offset, segment.p_filesz);
    if (!entries_read_header(&index, &section.address, &n_fdes))
        return false;
    section.bytes = loaded_bytes(source, section.address);
    return !section.bytes.failed && entries_read(&source->builder, &section, n_fdes);
}

/* The older form of compression: a .zdebug_* section that starts with "ZLIB" and a big-endian size. */
static bool decompress_gnu(Source *source, Elf_Scn *section, const GElf_Shdr *header) {
    Cursor bytes = source_bytes(source, header->sh_offset, header->sh_size);

    cursor_take(&bytes, strlen("ZLIB"));
    if (be64toh(cursor_u64(&bytes)) > DEBUG_FRAME_BYTES_MAX)
        return false;
    /* This also fails if libdw has done it already. If the section is corrupt instead, so are its entries. */
    elf_compress_gnu(section, 0, 0);
    return true;
}

static bool decompress(Elf_Scn *section) {
    GElf_Chdr header;

    return gelf_getchdr(section, &header) && header.ch_size <= DEBUG_FRAME_BYTES_MAX &&
           elf_compress(section, 0, 0) >= 0;
}

static bool read_debug_frame(Source *source) {
    GElf_Shdr header;
    Elf_Scn *section = find_section(source, ".debug_frame", &header);

    if (section) {
        if (header.sh_flags & SHF_COMPRESSED && !decompress(section))
            return false;
    } else {
        section = find_section(source, ".zdebug_frame", &header);
        if (!section)
            return true;
        if (!decompress_gnu(source, section, &header))
            return false;
    }

    Elf_Data *data = elf_getdata(section, NULL);
    if (!data || !data->d_buf)
        return header.sh_size == 0;
    CfiSection entries = {.bytes = cursor_of(data->d_buf, data->d_size), .is_debug_frame = true};
    return entries_read(&source->builder, &entries, UINT64_MAX);
}

static bool is_native(const GElf_Ehdr *header) {
    return header->e_machine == arch_cfi.machine && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB;
}

int cfi_build_table(Elf *elf, Buffer *out, const char **ret_note) {
    _cleanup_(source_deinit) Source source = {.elf = elf};
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);

    if (!bytes || !gelf_getehdr(elf, &source.header) || elf_getphdrnum(elf, &source.n_program_headers) < 0)
        return -ENOEXEC;
    source.file = cursor_of(bytes, size);
    source.n_program_headers = MIN(source.n_program_headers, PROGRAM_HEADERS_MAX);
    if (elf_getshdrstrndx(elf, &source.section_names) < 0)
        source.section_names = SHN_UNDEF;

    builder_init(&source.builder);
    read_segments(&source);
    if (is_native(&source.header)) {
        source.corrupt |= !read_eh_frame(&source);
        source.corrupt |= !read_debug_frame(&source);
    }

    int r = builder_write(&source.builder, out);
    if (r < 0)
        return r;
    *ret_note = source.builder.full ? "its unwind information is too large to keep whole"
                : source.corrupt    ? "part of its unwind information is corrupt"
                                    : NULL;
    return 0;
}
