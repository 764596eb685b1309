/* Gives addresses to generated functions. The functions claim them, the latest first, and each address is
 * visited once however many of them overlap. */
#include "daemon/worker/jit-code.h"
#include "daemon/worker/reply.h"

typedef struct Claim {
    const JitFunction *owner;
    size_t next; /* once owned: a later claim, with no open one before it */
} Claim;

void jit_code_deinit(JitCode *code) {
    vec_deinit(&code->functions);
}

static size_t count_below(const U64Vec *addresses, uint64_t limit) {
    size_t low = 0, high = addresses->n;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (addresses->items[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The claim after the last address stays open. */
static size_t next_open(Claim *claims, size_t i) {
    for (; claims[i].owner; i = claims[i].next)
        if (claims[claims[i].next].owner)
            claims[i].next = claims[claims[i].next].next;
    return i;
}

static void put_source(Buffer *reply, const JitFunction *function, uint64_t address) {
    const char *path = "";
    uint32_t line = 0;

    /* Code without a name still hides what was there before it. */
    if (!function || !function->name.left) {
        buffer_put_u32(reply, 0);
        return;
    }
    jit_dump_find_line(function, address, &path, &line);
    buffer_put_u32(reply, 1);
    reply_put_text_within(reply, (const char *)function->name.at, function->name.left);
    reply_put_text(reply, path);
    buffer_put_u32(reply, line);
}

int jit_put_sources(const JitCode *code, const U64Vec *addresses, Buffer *reply) {
    for (size_t i = 1; i < addresses->n; i++)
        if (addresses->items[i] < addresses->items[i - 1])
            return -EINVAL;

    _cleanup_(freep) Claim *claims = calloc(addresses->n + 1, sizeof(*claims));
    if (!claims)
        return -ENOMEM;

    for (size_t n = code->functions.n; n > 0; n--) {
        const JitFunction *function = &code->functions.items[n - 1];

        for (size_t i = next_open(claims, count_below(addresses, function->start));
             i < addresses->n && addresses->items[i] - function->start < function->size;
             i = next_open(claims, i))
            claims[i] = (Claim){.owner = function, .next = i + 1};
    }
    for (size_t i = 0; i < addresses->n; i++)
        put_source(reply, claims[i].owner, addresses->items[i]);
    return buffer_status(reply);
}
