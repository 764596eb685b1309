/* The names that a binary's symbol tables give its machine functions, wherever those tables are kept. */
#pragma once

#include "daemon/worker/mini-debug.h"
#include "daemon/worker/symbol-index.h"

/* A zeroed one is empty. */
typedef struct Symbols {
    SymbolIndex functions, stubs, vdso_bodies;
    MiniDebug mini;
    const char *note; /* about a table that was left out, or NULL */

    /* Addresses come sorted, so most want the same name as the one before. */
    const Symbol *last;
    Buffer last_name;
} Symbols;

/* The debug file is optional. Both must outlive it. Fails with -EBADMSG if the binary's own tables are
 * corrupt. */
int symbols_init(Symbols *symbols, const Image *binary, const Image *debug);
void symbols_deinit(Symbols *symbols);

/* The name is "" if there is none, and valid until the next call. */
int symbols_find(Symbols *symbols, uint64_t address, const char **ret);
/* Shrinks a span around the address until symbols_find() has one answer for all of it. */
void symbols_narrow(const Symbols *symbols, uint64_t address, AddressSpan *span);

size_t symbols_size_bytes(const Symbols *symbols);
