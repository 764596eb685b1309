#include "daemon/worker/names.h"
#include "daemon/helper/worker-protocol.h"
#include "daemon/worker/plt.h"

struct Names {
    SymbolIndex functions;
    SymbolIndex stubs;
    const char *note; /* or NULL */
};

static int read_symbols(Names *names, const Image *image) {
    _cleanup_(vec_deinit) SymbolIndex ifuncs = {};
    ElfSymbols all, dynamic;

    int r = elf_symbols_static(image, &all);
    if (r >= 0)
        r = elf_symbols_dynamic(image, &dynamic);
    if (r >= 0)
        r = elf_symbols_add_functions(&all, image, &names->functions, &ifuncs);
    if (r >= 0)
        r = elf_symbols_add_functions(&dynamic, image, &names->functions, &ifuncs);
    if (r >= 0)
        r = symbol_index_seal(&names->functions);
    if (r >= 0)
        r = symbol_index_seal(&ifuncs);
    if (r >= 0)
        r = plt_add_stubs(image, &dynamic, &ifuncs, &names->stubs);
    return r < 0 ? r : symbol_index_seal(&names->stubs);
}

static void forget_symbols(Names *names) {
    vec_deinit(&names->functions);
    vec_deinit(&names->stubs);
}

int names_new(const Image *image, Names **ret) {
    _cleanup_(names_freep) Names *names = calloc(1, sizeof(*names));

    if (!names)
        return -ENOMEM;

    names->note = image->damage;
    int r = names->note ? 0 : read_symbols(names, image);
    if (r == -EBADMSG) {
        forget_symbols(names);
        names->note = "the symbol table is corrupt";
    } else if (r < 0)
        return r;

    *ret = TAKE_PTR(names);
    return 0;
}

void names_free(Names *names) {
    if (names)
        forget_symbols(names);
    free(names);
}

const char *names_note(const Names *names) {
    return names->note ? names->note : "";
}

/* One source, without a path or a line. */
static void put_symbol(Buffer *reply, const Symbol *symbol, const char *suffix) {
    size_t size = symbol_name_size(symbol), size_max = WORKER_NAME_MAX_BYTES - strlen(suffix);

    buffer_put_u32(reply, 1);
    buffer_put(reply, symbol->name, MIN(size, size_max));
    buffer_put_string(reply, suffix);
    buffer_put_string(reply, "");
    buffer_put_u32(reply, 0);
}

void names_put_sources(const Names *names, uint64_t address, Buffer *reply) {
    const Symbol *function = symbol_index_find(&names->functions, address);
    const Symbol *stub = function ? NULL : symbol_index_find(&names->stubs, address);

    if (function)
        put_symbol(reply, function, "");
    else if (stub)
        put_symbol(reply, stub, "@plt");
    else
        buffer_put_u32(reply, 0);
}
