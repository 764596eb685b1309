/* The files that were asked about last, by the daemon's key, with all that has been read of them. A zeroed
 * cache is empty. */
#pragma once

#include "base/list.h"
#include "daemon/worker/names.h"

/* Past this, the file that has been unused longest is closed. */
#define CACHE_FILES_MAX 16

typedef struct CachedFile {
    Link link;
    uint64_t key;
    Image *image;
    Names *names; /* NULL until the first name is wanted */
} CachedFile;

typedef struct Cache {
    List files; /* the last one used is last */
} Cache;

/* Closes all but the files that were used last. */
void cache_trim(Cache *cache, size_t n_kept);
void cache_deinit(Cache *cache);

/* Opens the parcel only if the key is new. The file is valid until the next call. Fails as image_new() does.
 */
int cache_get(Cache *cache, uint64_t key, int parcel_fd, CachedFile **ret);
