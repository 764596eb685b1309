/* Linear probing, at most half full, with deletion by shifting back. */
#include "base/idmap.h"
#include "base/hash.h"

#define CAPACITY_MIN 4

void idmap_deinit(IdMap *map) {
    free(map->slots);
    *map = (IdMap){};
}

static size_t home_of(const IdMap *map, uint64_t key) {
    return hash_bytes(&key, sizeof(key), map->seed) & (map->capacity - 1);
}

/* The slot that holds the key, or the free one where it belongs. */
static IdMapSlot *slot_of(const IdMap *map, uint64_t key) {
    size_t i = home_of(map, key);

    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static int resize(IdMap *map, size_t capacity) {
    IdMap resized = {calloc(capacity, sizeof(IdMapSlot)), map->n, capacity, hash_seed() + capacity};

    if (!resized.slots)
        return -ENOMEM;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_of(&resized, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = resized;
    return 0;
}

void *idmap_get(const IdMap *map, uint64_t key) {
    return map->n ? slot_of(map, key)->value : NULL;
}

int idmap_put(IdMap *map, uint64_t key, void *value) {
    assert(value);

    if (!idmap_get(map, key)) {
        if (map->n >= map->capacity / 2 && resize(map, MAX(CAPACITY_MIN, map->capacity * 2)) < 0)
            return -ENOMEM;
        map->n++;
    }
    *slot_of(map, key) = (IdMapSlot){key, value};
    return 0;
}

void *idmap_remove(IdMap *map, uint64_t key) {
    void *value = idmap_get(map, key);
    if (!value)
        return NULL;

    size_t mask = map->capacity - 1, gap = (size_t)(slot_of(map, key) - map->slots);
    for (size_t i = (gap + 1) & mask; map->slots[i].value; i = (i + 1) & mask)
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - gap) & mask)) {
            map->slots[gap] = map->slots[i];
            gap = i;
        }
    map->slots[gap].value = NULL;
    map->n--;

    /* Failing to shrink leaves a valid map. */
    if (map->capacity > 16 * CAPACITY_MIN && map->n < map->capacity / 16)
        (void)resize(map, map->capacity / 4);
    return value;
}

void *idmap_next(const IdMap *map, size_t *position) {
    while (*position < map->capacity) {
        void *value = map->slots[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}
