#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/capability.h"
#include "base/macro.h"
#include "daemon/opener/file.h"
#include "daemon/opener/side-file.h"

int lineage_open_root(const Lineage *lineage) {
    size_t n = lineage->n_contained ?: ELEMENTSOF(lineage->tids);
    int fd = -1;

    for (size_t i = 0; fd < 0 && i < n && lineage->tids[i]; i++) {
        char path[32];

        snprintf(path, sizeof(path), "/proc/%u/root", lineage->tids[i]);
        fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (fd < 0 && !lineage->n_contained)
        fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -ESRCH : fd;
}

/* Root owns much even without capabilities, so it must become someone else as well. */
static int give_up_privileges(cap_t own) {
    _cleanup_(cap_freep) cap_t none = cap_dup(own);

    if (geteuid() == 0) {
        setfsgid(NOBODY_ID);
        setfsuid(NOBODY_ID);
        if (setfsuid(NOBODY_ID) != NOBODY_ID || setfsgid(NOBODY_ID) != NOBODY_ID ||
            (getgroups(0, NULL) && setgroups(0, NULL) < 0))
            return -EPERM;
    }
    return !none || cap_clear_flag(none, CAP_EFFECTIVE) < 0 || cap_set_proc(none) < 0 ? -errno : 0;
}

static void regain_privileges(cap_t own) {
    setfsuid(geteuid());
    setfsgid(getegid());
    if (cap_set_proc(own) < 0)
        _exit(EXIT_FAILURE);
    /* A change of credentials clears it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int open_public(int root_fd, const char *path, uint32_t account, FileInfo *ret) {
    _cleanup_(closep) int path_fd = path_open_in_root(root_fd, path);
    struct stat status;

    if (path_fd < 0)
        return path_fd;
    /* The daemon's own files would open too. */
    if (fstat(path_fd, &status) < 0 || !(status.st_mode & S_IROTH))
        return -EACCES;
    return path_reopen(path_fd, account, ret);
}

static int open_permitted(int root_fd, const char *path, const Lineage *lineage, FileInfo *ret) {
    _cleanup_(closep) int path_fd = path_open_in_root(root_fd, path);
    struct stat status;

    if (path_fd < 0)
        return path_fd;
    if (fstat(path_fd, &status) == 0 && status.st_uid == lineage->uid)
        return path_reopen(path_fd, lineage->account, ret);

    _cleanup_(cap_freep) cap_t own = cap_get_proc();
    if (!own)
        return -errno;

    int fd = give_up_privileges(own);
    if (fd >= 0)
        fd = open_public(root_fd, path, lineage->account, ret);
    regain_privileges(own);
    return fd;
}

int side_file_open(int root_fd, const char *path, const Lineage *lineage, Author *author, FileInfo *ret) {
    _cleanup_(closep) int fd = open_permitted(root_fd, path, lineage, ret);
    struct stat status;

    if (fd < 0 || ret->author == AUTHOR_ROOT || ret->author == *author)
        return TAKE_FD(fd);
    if (fstat(fd, &status) < 0)
        return -errno;

    /* Anybody else's file, as one planted in /tmp, must not put names into this user's profile. */
    if (status.st_uid != lineage->uid && status.st_uid != lineage->container_owner)
        return -EPERM;
    *author = *author == AUTHOR_ROOT ? ret->author : author_of_both(*author, ret->author);
    return TAKE_FD(fd);
}
