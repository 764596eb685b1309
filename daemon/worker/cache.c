#include "daemon/worker/cache.h"
#include "daemon/helper/channel.h"

static void cached_file_free(CachedFile *file) {
    names_free(file->names);
    image_free(file->image);
    free(file);
}

DEFINE_CLEANUP(CachedFile *, cached_file_free);

static int cached_file_new(uint64_t key, int parcel_fd, CachedFile **ret) {
    _cleanup_(cached_file_freep) CachedFile *file = calloc(1, sizeof(*file));
    _cleanup_(fd_set_deinit) FdSet fds = {};

    if (!file)
        return -ENOMEM;
    file->key = key;

    int r = parcel_peek(parcel_fd, &fds);
    if (r >= 0)
        r = fds.n ? image_new(TAKE_FD(fds.fds[0]), &file->image) : -EBADF;
    if (r >= 0)
        *ret = TAKE_PTR(file);
    return r;
}

void cache_trim(Cache *cache, size_t n_kept) {
    LIST_FOREACH(CachedFile, file, &cache->files, link)
        if (cache->files.n > n_kept) {
            list_remove(&cache->files, &file->link);
            cached_file_free(file);
        }
}

void cache_deinit(Cache *cache) {
    cache_trim(cache, 0);
}

static CachedFile *find(const Cache *cache, uint64_t key) {
    LIST_FOREACH(CachedFile, file, &cache->files, link)
        if (file->key == key)
            return file;
    return NULL;
}

int cache_get(Cache *cache, uint64_t key, int parcel_fd, CachedFile **ret) {
    CachedFile *file = find(cache, key);

    int r = file ? 0 : cached_file_new(key, parcel_fd, &file);
    if (r < 0)
        return r;

    list_remove(&cache->files, &file->link);
    list_append(&cache->files, &file->link);
    cache_trim(cache, CACHE_FILES_MAX);
    *ret = file;
    return 0;
}
