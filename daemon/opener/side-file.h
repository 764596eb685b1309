/* Files that a user's binary or runtime only points to: debug files, perf maps. Such a pointer must not lead
 * the opener to anything that the user could not read. */
#pragma once

#include "daemon/helper/opener-protocol.h"

/* The root directory of the first of these tasks that is still there, or else ours. A container
 * never gets a root from outside it, where its uids own other files. */
int lineage_open_root(const Lineage *lineage);

/* Opens a regular file inside that root, if the target's user owns it or anybody at all could open it. It
 * must be root's, the target user's or by *author, which is updated to stand for all the files together. */
int side_file_open(int root_fd, const char *path, const Lineage *lineage, Author *author, FileInfo *ret);
