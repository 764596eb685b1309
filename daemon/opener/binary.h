/* Finds the file behind a mapping. However it is reached, it must be the very inode that was mapped. */
#pragma once

#include <stdbool.h>

#include "daemon/helper/opener-protocol.h"

/* Returns a readable descriptor. */
int binary_open(const OpenRequest *request, const char *path, FileInfo *ret);

/* A short cut for a file that the daemon holds, so that its inode's number cannot have been reused. True
 * means that binary_open() would yield the same; false means nothing. */
bool binary_is_still(const OpenRequest *request, const FileInfo *held);
