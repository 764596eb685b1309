#include "daemon/worker/go.h"
#include "daemon/helper/worker-protocol.h"

static void put_cut(Buffer *reply, const char *text) {
    buffer_put(reply, text, strnlen(text, WORKER_NAME_MAX_BYTES));
    buffer_put_char(reply, '\0');
}

bool go_put_sources(const GoTable *table, uint64_t address, Buffer *reply) {
    GoSource sources[WORKER_SOURCES_MAX];
    size_t n = go_table_sources(table, address, sources, ELEMENTSOF(sources));

    if (n == 0)
        return false;
    buffer_put_u32(reply, (uint32_t)n);
    while (n-- > 0) {
        put_cut(reply, sources[n].function);
        put_cut(reply, sources[n].path);
        buffer_put_u32(reply, sources[n].line);
    }
    return true;
}
