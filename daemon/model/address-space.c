#include "daemon/model/address-space.h"

static Origin *origin_ref(Origin *origin) {
    origin->n_refs++;
    return origin;
}

static void origin_unref(Origin *origin) {
    if (--origin->n_refs)
        return;
    if (origin->attachment)
        origin->attachment->release(origin->attachment);
    free(origin);
}

DEFINE_CLEANUP(Origin *, origin_unref);

AddressSpace *address_space_ref(AddressSpace *space) {
    if (space)
        space->n_refs++;
    return space;
}

void address_space_unref(AddressSpace *space) {
    if (!space || --space->n_refs)
        return;
    VEC_FOREACH(mapping, &space->mappings)
        origin_unref(mapping->origin);
    vec_deinit(&space->mappings);
    free(space);
}

static int make_private(AddressSpace **space) {
    if (*space && (*space)->n_refs == 1)
        return 0;

    AddressSpace *copy = calloc(1, sizeof(*copy));
    if (!copy || VEC_RESERVE(&copy->mappings, address_space_n_mappings(*space) + 2) < 0) {
        free(copy);
        return -ENOMEM;
    }

    copy->n_refs = 1;
    for (; copy->mappings.n < address_space_n_mappings(*space); copy->mappings.n++) {
        copy->mappings.items[copy->mappings.n] = (*space)->mappings.items[copy->mappings.n];
        origin_ref(copy->mappings.items[copy->mappings.n].origin);
    }
    address_space_unref(*space);
    *space = copy;
    return 0;
}

/* The position of the highest mapping that starts at or below the address. */
static size_t first_at_or_below(const AddressSpace *space, uint64_t address) {
    size_t low = 0, high = space->mappings.n;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (space->mappings.items[middle].start > address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Replaces the run of mappings that the new one touches by at most three: what is left above, it, and what is
 * left below. */
static int insert(AddressSpace **space_pointer, const Mapping *new) {
    if (address_space_n_mappings(*space_pointer) >= MAPPINGS_MAX)
        return -E2BIG;
    if (make_private(space_pointer) < 0 || VEC_RESERVE(&(*space_pointer)->mappings, 2) < 0)
        return -ENOMEM;

    AddressSpace *space = *space_pointer;
    Mapping *items = space->mappings.items, replacement[3];
    size_t first = first_at_or_below(space, new->end - 1), last = first, n = 0;

    while (last < space->mappings.n && items[last].end > new->start)
        last++;

    if (first < last && items[first].end > new->end)
        replacement[n++] = (Mapping){new->end, items[first].end, origin_ref(items[first].origin)};
    replacement[n++] = (Mapping){new->start, new->end, origin_ref(new->origin)};
    if (first < last && items[last - 1].start < new->start)
        replacement[n++] = (Mapping){items[last - 1].start, new->start, origin_ref(items[last - 1].origin)};

    for (size_t i = first; i < last; i++)
        origin_unref(items[i].origin);
    memmove(items + first + n, items + last, (space->mappings.n - last) * sizeof(Mapping));
    memcpy(items + first, replacement, n * sizeof(Mapping));
    space->mappings.n = space->mappings.n - (last - first) + n;
    return 0;
}

int address_space_map(AddressSpace **space, const MapInfo *map, uint64_t time_ns, bool scanned) {
    size_t path_size = strlen(map->path) + 1;
    _cleanup_(origin_unrefp) Origin *origin = malloc(sizeof(*origin) + path_size);

    assert(map->start < map->end);
    if (!origin)
        return -ENOMEM;
    *origin = (Origin){.n_refs = 1, .map = *map, .time_ns = time_ns, .scanned = scanned};
    origin->map.path = memcpy(origin->path, map->path, path_size);
    return insert(space, &(Mapping){map->start, map->end, origin});
}

int address_space_overlay(AddressSpace **space, const AddressSpace *top) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < address_space_n_mappings(top); i++)
        r = insert(space, &top->mappings.items[i]);
    return r;
}

const Mapping *address_space_find(const AddressSpace *space, uint64_t address) {
    size_t i = space ? first_at_or_below(space, address) : 0;

    return i < address_space_n_mappings(space) && address < space->mappings.items[i].end
               ? &space->mappings.items[i]
               : NULL;
}
