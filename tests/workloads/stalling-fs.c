/* stalling-fs FILE OPERATION
 *
 * Serves the FUSE connection on descriptor 3, with FILE's contents as "program". It never answers that
 * operation for any user but its own, and prints "stalled" instead. Its end aborts the connection. */
#define FUSE_USE_VERSION 35

#include <fcntl.h>
#include <fuse_lowlevel.h>

#include "base/macro.h"

#define PROGRAM_INODE 2

typedef struct Served {
    const char *stalled_operation;
    int fd;
    struct stat status;
} Served;

/* Returns NULL if the request is to stay unanswered. */
static const Served *admit(fuse_req_t request, const char *operation) {
    const Served *served = fuse_req_userdata(request);

    if (!streq(operation, served->stalled_operation) || fuse_req_ctx(request)->uid == getuid())
        return served;
    dprintf(STDOUT_FILENO, "stalled\n");
    return NULL;
}

/* What its own user has not touched then stays out of the page cache. */
static void on_init(void *userdata, struct fuse_conn_info *connection) {
    connection->max_readahead = 0;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name) {
    const Served *served = admit(request, "lookup");

    if (served && streq(name, "program"))
        fuse_reply_entry(request, &(struct fuse_entry_param){.ino = PROGRAM_INODE, .attr = served->status});
    else if (served)
        fuse_reply_err(request, ENOENT);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file) {
    static const struct stat root = {.st_ino = FUSE_ROOT_ID, .st_mode = S_IFDIR | 0755, .st_nlink = 2};
    const Served *served = admit(request, "getattr");

    if (served)
        fuse_reply_attr(request, inode == PROGRAM_INODE ? &served->status : &root, 0);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file) {
    file->keep_cache = true;
    if (admit(request, "open"))
        fuse_reply_open(request, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *file) {
    const Served *served = admit(request, "read");
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(size);

    if (!served)
        return;
    data.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK;
    data.buf[0].fd = served->fd;
    data.buf[0].pos = offset;
    fuse_reply_data(request, &data, FUSE_BUF_NO_SPLICE);
}

static void on_flush(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file) {
    if (admit(request, "flush"))
        fuse_reply_err(request, 0);
}

int main(int argc, char **argv) {
    static const struct fuse_lowlevel_ops operations = {
        .init = on_init,
        .lookup = on_lookup,
        .getattr = on_getattr,
        .open = on_open,
        .read = on_read,
        .flush = on_flush,
    };
    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);

    if (argc != 3) {
        fputs("Usage: stalling-fs FILE OPERATION\n", stderr);
        return EXIT_FAILURE;
    }

    Served served = {argv[2], open(argv[1], O_RDONLY | O_CLOEXEC), {}};
    if (served.fd < 0 || fstat(served.fd, &served.status) < 0) {
        perror(argv[1]);
        return EXIT_FAILURE;
    }
    served.status.st_ino = PROGRAM_INODE;

    struct fuse_session *session = fuse_session_new(&arguments, &operations, sizeof(operations), &served);
    return session && fuse_session_mount(session, "/dev/fd/3") == 0 && fuse_session_loop(session) == 0
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
