#include <fcntl.h>
#include <sys/stat.h>

#include "client/binary/elf-file.h"

static BuildId build_id_of(Cursor bytes) {
    BuildId id = {};

    if (bytes.left <= BUILD_ID_MAX_BYTES)
        for (char *at = id.hex; bytes.left; at += 2)
            snprintf(at, 3, "%02x", cursor_u8(&bytes));
    return id;
}

static void read_build_id(ElfFile *file, Elf_Data *notes) {
    size_t name, description;
    GElf_Nhdr note;

    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &description));) {
        const char *bytes = notes->d_buf;

        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
            file->build_id = build_id_of(cursor_of(bytes + description, note.n_descsz));
    }
}

/* Sections come first, because a debug file's program headers describe another file. */
static void find_build_id(ElfFile *file) {
    GElf_Phdr segment;

    for (ElfSection section = {}; elf_file_next_section(file, &section);)
        if (section.header.sh_type == SHT_NOTE)
            read_build_id(file, elf_getdata(section.handle, NULL));
    for (int i = 0; !*file->build_id.hex && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            read_build_id(file, elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset, segment.p_filesz,
                                                     segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
}

static int map_file(ElfFile *file) {
    const GElf_Ehdr *header = &file->header;
    size_t size = 0;

    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    if (!file->elf || !gelf_getehdr(file->elf, &file->header))
        return -ENOEXEC;

    const char *bytes = elf_rawfile(file->elf, &size);
    file->bytes = cursor_of(bytes, size);
    /* The section headers come last, so a file that was cut short lacks them. */
    if (!bytes ||
        cursor_range(file->bytes, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize).failed)
        return -ENOEXEC;
    return 0;
}

int elf_file_open(const char *path, ElfFile **ret) {
    struct stat status;

    /* Paths come from profiles, and merely opening a device can have effects. */
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ENOEXEC;

    _cleanup_(elf_file_freep) ElfFile *file = calloc(1, sizeof(*file));
    if (!file)
        return -ENOMEM;
    file->mode = status.st_mode & ACCESSPERMS;
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0)
        return -errno;
    file->path = strdup(path);

    int r = file->path ? map_file(file) : -ENOMEM;
    if (r < 0)
        return r;
    find_build_id(file);
    *ret = TAKE_PTR(file);
    return 0;
}

void elf_file_free(ElfFile *file) {
    if (!file)
        return;
    elf_end(file->elf);
    closep(&file->fd);
    free(file->path);
    free(file);
}

bool elf_file_next_section(const ElfFile *file, ElfSection *section) {
    size_t names;

    section->handle = elf_nextscn(file->elf, section->handle);
    if (!section->handle || !gelf_getshdr(section->handle, &section->header) ||
        elf_getshdrstrndx(file->elf, &names) < 0)
        return false;
    section->name = elf_strptr(file->elf, names, section->header.sh_name) ?: "";
    return true;
}

bool elf_file_find_section(const ElfFile *file, const char *name, ElfSection *ret) {
    for (ElfSection section = {}; elf_file_next_section(file, &section);)
        if (streq(section.name, name)) {
            *ret = section;
            return true;
        }
    return false;
}

Cursor elf_file_section_bytes(const ElfFile *file, const ElfSection *section) {
    if (section->header.sh_type == SHT_NOBITS)
        return (Cursor){.failed = true};
    return cursor_range(file->bytes, section->header.sh_offset, section->header.sh_size);
}

static Cursor bytes_of_section_named(const ElfFile *file, const char *name) {
    ElfSection section;

    return elf_file_find_section(file, name, &section) ? elf_file_section_bytes(file, &section)
                                                       : (Cursor){.failed = true};
}

static bool is_code_segment(const GElf_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

Cursor elf_file_code_at(const ElfFile *file, uint64_t address) {
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (is_code_segment(&segment) && address - segment.p_vaddr < segment.p_filesz) {
            Cursor bytes = cursor_range(file->bytes, segment.p_offset, segment.p_filesz);
            cursor_take(&bytes, address - segment.p_vaddr);
            return bytes;
        }
    return (Cursor){.failed = true};
}

bool elf_file_has_code(const ElfFile *file) {
    bool has_code = false;
    GElf_Phdr segment;

    for (ElfSection section = {}; elf_file_next_section(file, &section);)
        if ((section.header.sh_flags & SHF_EXECINSTR) && section.header.sh_type == SHT_NOBITS)
            return false;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (!is_code_segment(&segment))
            continue;
        if (cursor_range(file->bytes, segment.p_offset, segment.p_filesz).failed)
            return false;
        has_code = true;
    }
    return has_code;
}

bool elf_file_has_dwarf(const ElfFile *file) {
    /* A dwz file may hold nothing but strings. */
    static const char *const names[] = {".debug_info", ".zdebug_info", ".debug_str"};

    ARRAY_FOREACH(name, names)
        if (bytes_of_section_named(file, *name).left)
            return true;
    return false;
}

bool elf_file_has_symtab(const ElfFile *file) {
    return bytes_of_section_named(file, ".symtab").left;
}

const char *elf_file_debug_link(const ElfFile *file) {
    Cursor link = bytes_of_section_named(file, ".gnu_debuglink");

    return cursor_string(&link);
}

const char *elf_file_dwz_link(const ElfFile *file, BuildId *ret_build_id) {
    Cursor link = bytes_of_section_named(file, ".gnu_debugaltlink");
    const char *path = cursor_string(&link);

    if (!link.left)
        return NULL;
    *ret_build_id = build_id_of(link);
    return path;
}
