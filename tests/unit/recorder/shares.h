/* Made-up samples for the recorder's tests, and a way to compare them whatever their rows' numbers. */
#pragma once

#include "daemon/recorder/batch.h"

/* The same seed gives the same share. Shares of different seeds have some rows in common. */
Share share_make(uint32_t account, unsigned seed, size_t n_stacks);
void share_drop(Share *share);

/* Appends all that the profile knows of a node and its callers. */
void describe_node(Buffer *text, const Profile *profile, uint32_t node);
