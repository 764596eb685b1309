#include "daemon/symbol/lookup.h"
#include "base/text.h"
#include "daemon/helper/worker-protocol.h"

/* Keeps each reply short enough to be read within one turn of the event loop, and lets other users take
 * turns. */
#define BATCH_MAX 4096

void lookup_deinit(Lookup *lookup) {
    job_cancel(&lookup->job);
    vec_deinit(&lookup->addresses);
}

int lookup_add(Lookup *lookup, uint64_t address) {
    if (!lookup->module->parcels.n || names_has(&lookup->module->names, address))
        return 0;
    return VEC_PUSH(&lookup->addresses, address);
}

static bool ask_next(Lookup *lookup);

static void on_named(void *userdata, Reply *reply) {
    Lookup *lookup = userdata;
    Module *module = lookup->module;
    const char *note = cursor_string(&reply->payload);
    int r = reply->status;

    if (*note)
        text_copy(module->note, sizeof(module->note), note);
    while (r >= 0 && lookup->n_named < lookup->n_asked)
        r = names_read(&module->names, lookup->addresses.items[lookup->n_named++], &reply->payload);

    lookup->error = MIN(r, 0);
    if (r < 0 || !ask_next(lookup))
        lookup->done(lookup);
}

static bool ask_next(Lookup *lookup) {
    _cleanup_(buffer_deinit) Buffer payload = {};
    Module *module = lookup->module;
    size_t n = MIN(lookup->addresses.n - lookup->n_asked, BATCH_MAX);

    if (n == 0)
        return false;
    buffer_put_u64(&payload, module->key);
    buffer_put(&payload, lookup->addresses.items + lookup->n_asked, n * sizeof(uint64_t));
    lookup->n_asked += n;

    JobRequest request = {WORKER_NAME,     lookup->account, module->author, &payload,
                          module->parcels, on_named,        lookup};
    lookup->error = pool_submit(module->store->namers, &request, &lookup->job);
    return lookup->error >= 0;
}

static int compare_addresses(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool lookup_start(Lookup *lookup) {
    VEC_SORT(&lookup->addresses, compare_addresses);
    return ask_next(lookup);
}
