/* Looks for side files: candidates for a debug file, and the maps that a runtime writes of its generated
 * code. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/opener/binary.h"
#include "daemon/opener/file.h"
#include "daemon/opener/operations.h"
#include "daemon/opener/side-file.h"

/* File times come from a coarser clock than a process's start. */
#define FILE_TIME_SLACK_NS (20 * NS_PER_MS)

typedef struct Findings {
    const Lineage *lineage;
    Author author;
    FdSet files;
    FileInfo infos[CHANNEL_FDS_MAX];
} Findings;

static void findings_deinit(Findings *findings) {
    fd_set_deinit(&findings->files);
}

static bool is_same_file(const FileInfo *a, const FileInfo *b) {
    return a->device == b->device && a->inode == b->inode;
}

static bool is_new(const Findings *findings, const FileInfo *info, const FileInfo *avoid) {
    for (size_t i = 0; i < findings->files.n; i++)
        if (is_same_file(info, &findings->infos[i]))
            return false;
    return !avoid || !is_same_file(info, avoid);
}

/* Returns whether the path leads to a file that is permitted, new, not the one to avoid, and recent enough.
 */
static bool try_path(Findings *findings, int root_fd, const char *path, const FileInfo *avoid,
                     uint64_t since_ns) {
    _cleanup_(closep) int path_fd =
        findings->files.n < CHANNEL_FDS_MAX ? path_open_in_root(root_fd, path) : -1;
    Author author = findings->author;
    struct stat status;

    if (path_fd < 0 || fstat(path_fd, &status) < 0)
        return false;

    /* Most debug files are found twice, and judging one takes two changes of credentials. */
    FileInfo info = file_info_of(&status);
    _cleanup_(closep) int fd = is_new(findings, &info, avoid)
                                   ? side_file_open(root_fd, path, findings->lineage, &author, &info)
                                   : -1;
    if (fd < 0 || !is_new(findings, &info, avoid) || info.change_ns < since_ns)
        return false;

    findings->author = author;
    findings->infos[findings->files.n] = info;
    findings->files.fds[findings->files.n++] = TAKE_FD(fd);
    return true;
}

/* Where side files are looked for. */
typedef struct View {
    Lineage lineage;
    int root_fd, own_root_fd;
} View;

/* Under our root, a process from another has no files of its own. */
static const Lineage stranger = {
    .uid = IDENTITY_NO_OWNER, .container_owner = IDENTITY_NO_OWNER, .account = IDENTITY_NO_OWNER};

static View view_of(const Lineage *lineage) {
    return (View){*lineage, lineage_open_root(lineage), lineage_open_root(&stranger)};
}

static void view_deinit(View *view) {
    closep(&view->root_fd);
    closep(&view->own_root_fd);
}

/* Answers an OPENER_FIND, from after its Lineage. */
static int find_files(const View *view, Cursor *request, Buffer *reply, FdSet *ret_files) {
    _cleanup_(findings_deinit) Findings findings = {.author = cursor_u64(request)};
    uint32_t positions[CHANNEL_FDS_MAX] = {};
    FileInfo binary;

    cursor_read(request, &binary, sizeof(binary));
    for (uint32_t position = 0; request->left; position++) {
        bool under_own_root = cursor_u8(request);

        findings.lineage = under_own_root ? &stranger : &view->lineage;
        if (try_path(&findings, under_own_root ? view->own_root_fd : view->root_fd, cursor_string(request),
                     &binary, 0))
            positions[findings.files.n - 1] = position;
    }

    buffer_put_u64(reply, findings.author);
    for (size_t i = 0; i < findings.files.n; i++) {
        buffer_put_u32(reply, positions[i]);
        buffer_put(reply, &findings.infos[i], sizeof(FileInfo));
    }
    if (reply->failed)
        return -ENOMEM;
    *ret_files = findings.files;
    findings.files.n = 0;
    return 0;
}

int opener_find(void *userdata, HelperCall *call) {
    _cleanup_(fd_set_deinit) FdSet files = {};
    Lineage lineage;

    cursor_read(&call->request, &lineage, sizeof(lineage));
    _cleanup_(view_deinit) View view = view_of(&lineage);

    int r = find_files(&view, &call->request, &call->reply, &files);
    return r >= 0 && files.n ? reply_with_parcel(call, &files) : r;
}

static Cursor take_sized(Cursor *cursor) {
    size_t size = cursor_u32(cursor);
    const void *bytes = cursor_take(cursor, size);

    return cursor_of(bytes, bytes ? size : 0);
}

static int retrace_open(const OpenRequest *request, const char *path, const FileInfo *expected,
                        HelperCall *call, bool wants_files) {
    FileInfo info;

    if (!wants_files && binary_is_still(request, expected))
        return 0;

    _cleanup_(closep) int fd = binary_open(request, path, &info);
    if (fd < 0)
        return fd;
    if (memcmp(&info, expected, sizeof(info)) != 0)
        return -ESTALE;
    return wants_files ? reply_with_parcel(call, &(FdSet){{fd}, 1}) : 0;
}

static int retrace_find(const View *view, HelperCall *call, bool wants_files) {
    _cleanup_(fd_set_deinit) FdSet files = {};
    _cleanup_(buffer_deinit) Buffer reply = {};
    Cursor request = take_sized(&call->request);
    Cursor expected = take_sized(&call->request);

    int r = find_files(view, &request, &reply, &files);
    if (r < 0)
        return r;
    if (!expected.at || reply.size != expected.left || memcmp(reply.bytes, expected.at, reply.size) != 0)
        return -ESTALE;
    return wants_files && files.n ? reply_with_parcel(call, &files) : 0;
}

/* The trail may be another user's. But each step's paths come from the files of the steps before, so none is
 * tried until those have proved to be this process's too. */
int opener_retrace(void *userdata, HelperCall *call) {
    OpenRequest request;
    FileInfo expected;

    cursor_read(&call->request, &request, sizeof(request));
    const char *path = cursor_string(&call->request);
    bool wants_files = cursor_u8(&call->request);
    cursor_read(&call->request, &expected, sizeof(expected));

    int r = retrace_open(&request, path, &expected, call, wants_files);
    if (r < 0)
        return r;

    _cleanup_(view_deinit) View view = view_of(&request.lineage);
    while (r >= 0 && call->request.left)
        r = retrace_find(&view, call, wants_files);
    return r;
}

/* A container's /tmp is often a mount of its own, which is cut off from its root when the container ends. */
static int take_directories(HelperCall *call, const Lineage *lineage, FdSet *directories) {
    if (call->request_fds.n)
        return parcel_peek(call->request_fds.fds[0], directories);

    int fd = lineage_open_root(lineage);
    if (fd < 0)
        return fd;
    directories->fds[directories->n++] = fd;
    if ((fd = path_open_in_root(fd, "/tmp")) >= 0)
        directories->fds[directories->n++] = fd;
    return reply_with_parcel(call, directories);
}

static void try_jit_path(Findings *findings, const FdSet *directories, const char *path, uint64_t since_ns) {
    const char *in_tmp = startswith(path, "/tmp/");

    if (directories->n && !try_path(findings, directories->fds[0], path, NULL, since_ns) && in_tmp &&
        directories->n > 1)
        try_path(findings, directories->fds[1], in_tmp, NULL, since_ns);
}

int opener_find_jit(void *userdata, HelperCall *call) {
    _cleanup_(fd_set_deinit) FdSet directories = {};
    JitRequest request;
    char map_path[48];

    cursor_read(&call->request, &request, sizeof(request));
    const char *dump_path = cursor_string(&call->request);
    _cleanup_(findings_deinit) Findings findings = {.lineage = &request.lineage};
    uint64_t since_ns = request.start_realtime_ns - MIN(request.start_realtime_ns, FILE_TIME_SLACK_NS);

    int r = take_directories(call, &request.lineage, &directories);
    if (r < 0)
        return r;

    snprintf(map_path, sizeof(map_path), "/tmp/perf-%" PRIu64 ".map", request.own_pid);
    try_jit_path(&findings, &directories, map_path, since_ns);
    if (*dump_path)
        try_jit_path(&findings, &directories, dump_path, since_ns);

    buffer_put_u64(&call->reply, findings.author);
    buffer_put(&call->reply, findings.infos, findings.files.n * sizeof(FileInfo));
    return findings.files.n ? reply_with_parcel(call, &findings.files) : 0;
}
