/* An ELF file of any architecture, mapped whole. Cursors and names point into the mapping. */
#pragma once

#include <gelf.h>
#include <sys/types.h>

#include "base/cursor.h"

#define BUILD_ID_MAX_BYTES 64

typedef struct BuildId {
    char hex[2 * BUILD_ID_MAX_BYTES + 1]; /* empty if there is none */
} BuildId;

typedef struct ElfFile {
    char *path;
    int fd;
    mode_t mode;
    Elf *elf;
    GElf_Ehdr header;
    Cursor bytes;
    BuildId build_id;
} ElfFile;

typedef struct ElfSection {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
} ElfSection;

/* Fails with -ENOEXEC for anything but a regular ELF file of its full length. */
int elf_file_open(const char *path, ElfFile **ret);
void elf_file_free(ElfFile *file);
DEFINE_CLEANUP(ElfFile *, elf_file_free);

/* for (ElfSection section = {}; elf_file_next_section(file, &section);) */
bool elf_file_next_section(const ElfFile *file, ElfSection *section);
bool elf_file_find_section(const ElfFile *file, const char *name, ElfSection *ret);

/* These give a failed cursor for bytes that the file does not have. */
Cursor elf_file_section_bytes(const ElfFile *file, const ElfSection *section);
/* From a virtual address to the end of its executable segment. */
Cursor elf_file_code_at(const ElfFile *file, uint64_t address);

/* A separate debug file has its binary's build ID and headers, but not its code. */
bool elf_file_has_code(const ElfFile *file);
bool elf_file_has_dwarf(const ElfFile *file);
bool elf_file_has_symtab(const ElfFile *file);

/* The name in .gnu_debuglink, or "". */
const char *elf_file_debug_link(const ElfFile *file);
/* The path in .gnu_debugaltlink, and the build ID of that dwz file; NULL if there is none. */
const char *elf_file_dwz_link(const ElfFile *file, BuildId *ret_build_id);
