#include "daemon/worker/symbols.h"
#include "daemon/helper/worker-protocol.h"
#include "daemon/worker/demangle.h"
#include "daemon/worker/plt.h"
#include "daemon/worker/vdso.h"

#define STUB_SUFFIX "@plt"

/* Adds all of a file's .symtab or none of it. */
static int add_table(Symbols *symbols, const Image *file, const Image *binary, SymbolIndex *ifuncs) {
    size_t n_functions = symbols->functions.n, n_ifuncs = ifuncs->n;
    ElfSymbols table;

    int r = elf_symbols_static(file, &table);
    if (r >= 0)
        r = elf_symbols_add_functions(&table, binary, &symbols->functions, ifuncs);
    if (r < 0) {
        symbols->functions.n = n_functions;
        ifuncs->n = n_ifuncs;
    }
    return r;
}

static int add_side_table(Symbols *symbols, const Image *binary, const Image *debug, SymbolIndex *ifuncs) {
    bool is_separate = debug && image_section_of_type(debug, SHT_SYMTAB);

    int r = is_separate ? 0 : mini_debug_init(&symbols->mini, binary);
    const Image *file = is_separate ? debug : symbols->mini.image;
    if (file)
        r = add_table(symbols, file, binary, ifuncs);
    if (r != -EBADMSG)
        return r;

    symbols->note = is_separate ? "the debug file's symbol table is corrupt" : "the MiniDebugInfo is corrupt";
    return 0;
}

static int read_tables(Symbols *symbols, const Image *binary, const Image *debug) {
    _cleanup_(vec_deinit) SymbolIndex ifuncs = {};
    ElfSymbols dynamic;

    int r = elf_symbols_dynamic(binary, &dynamic);
    if (r >= 0)
        r = add_table(symbols, binary, binary, &ifuncs);
    if (r >= 0)
        r = add_side_table(symbols, binary, debug, &ifuncs);
    if (r >= 0)
        r = elf_symbols_add_functions(&dynamic, binary, &symbols->functions, &ifuncs);
    if (r >= 0)
        r = symbol_index_seal(&symbols->functions);
    if (r >= 0)
        r = symbol_index_seal(&ifuncs);
    if (r >= 0)
        r = plt_add_stubs(binary, &dynamic, &ifuncs, &symbols->stubs);
    if (r >= 0)
        r = symbol_index_seal(&symbols->stubs);
    if (r >= 0)
        r = vdso_add_bodies(binary, &dynamic, &symbols->functions, &symbols->vdso_bodies);
    return r < 0 ? r : symbol_index_seal(&symbols->vdso_bodies);
}

int symbols_init(Symbols *symbols, const Image *binary, const Image *debug) {
    *symbols = (Symbols){};

    int r = read_tables(symbols, binary, debug);
    if (r < 0)
        symbols_deinit(symbols);
    return r;
}

void symbols_deinit(Symbols *symbols) {
    vec_deinit(&symbols->functions);
    vec_deinit(&symbols->stubs);
    vec_deinit(&symbols->vdso_bodies);
    mini_debug_deinit(&symbols->mini);
    buffer_deinit(&symbols->last_name);
    *symbols = (Symbols){};
}

/* A clone bears its function's internal name, and none of the aliases: __libc_malloc.cold is part of malloc.
 * The search is slow, but only names with an underscore in front have better ones. */
static const Symbol *origin_of(const SymbolIndex *functions, const Symbol *clone) {
    size_t full_size = symbol_name_size(clone), size = size_without_clone_suffix(clone->name, full_size);
    const Symbol *origin = NULL;

    if (size == full_size || clone->name[0] != '_' || is_mangled(clone->name))
        return clone;

    VEC_FOREACH(symbol, functions)
        if (strncmp(symbol->name, clone->name, size) == 0 && symbol_name_size(symbol) == size) {
            if (origin && origin->start != symbol->start)
                return clone;
            origin = symbol;
        }

    const Symbol *alias = origin ? symbol_index_find(functions, origin->start) : NULL;
    return alias && alias->start == origin->start ? alias : clone;
}

static void put_name(Buffer *name, const Symbol *symbol, const char *suffix) {
    demangle_put(name, symbol->name, symbol_name_size(symbol));
    name->size = MIN(name->size, WORKER_NAME_MAX_BYTES - strlen(suffix));
    buffer_put_string(name, suffix);
}

int symbols_find(Symbols *symbols, uint64_t address, const char **ret) {
    const Symbol *function = symbol_index_find(&symbols->functions, address);

    if (!function)
        function = symbol_index_find(&symbols->vdso_bodies, address);

    const Symbol *symbol = function ? function : symbol_index_find(&symbols->stubs, address);
    if (symbol && symbol != symbols->last) {
        symbols->last = NULL;
        buffer_deinit(&symbols->last_name);
        if (function)
            put_name(&symbols->last_name, origin_of(&symbols->functions, function), "");
        else
            put_name(&symbols->last_name, symbol, STUB_SUFFIX);
        if (symbols->last_name.failed)
            return -ENOMEM;
        symbols->last = symbol;
    }
    *ret = symbol ? symbols->last_name.bytes : "";
    return 0;
}

void symbols_narrow(const Symbols *symbols, uint64_t address, AddressSpan *span) {
    const SymbolIndex *indexes[] = {&symbols->functions, &symbols->vdso_bodies, &symbols->stubs};

    ARRAY_FOREACH(index, indexes) {
        symbol_index_narrow(*index, address, span);
        if (symbol_index_find(*index, address))
            break;
    }
}

size_t symbols_size_bytes(const Symbols *symbols) {
    return VEC_BYTES(&symbols->functions) + VEC_BYTES(&symbols->stubs) + symbols->mini.bytes.size;
}
