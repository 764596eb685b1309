/* A hash map from 64-bit keys to non-NULL pointers. A zeroed one is empty. It does not own its values. */
#pragma once

#include "base/macro.h"

typedef struct IdMapSlot {
    uint64_t key;
    void *value;
} IdMapSlot;

typedef struct IdMap {
    IdMapSlot *slots;
    size_t n, capacity;
    uint64_t seed;
} IdMap;

void idmap_deinit(IdMap *map);
void *idmap_get(const IdMap *map, uint64_t key);
/* Adds or replaces. Replacing cannot fail. */
int idmap_put(IdMap *map, uint64_t key, void *value);
/* Returns the value that the key had, or NULL. */
void *idmap_remove(IdMap *map, uint64_t key);
void *idmap_next(const IdMap *map, size_t *position);

/* The body must neither add nor remove keys. */
#define IDMAP_FOREACH(Type, value, map)                                                                      \
    for (size_t value##_position = 0; value##_position < (map)->capacity; value##_position = SIZE_MAX)       \
        for (Type * value; (value = idmap_next((map), &value##_position));)
