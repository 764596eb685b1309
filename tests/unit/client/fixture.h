/* For a suite whose tests each sketch one profile and render it. */
#pragma once

#include "tests/unit/client/sketch.h"

static Profile *profile;
static Buffer out;

static inline void set_up(void) {
    profile = sketch_new();
}

static inline void tear_down(void) {
    profile_free(profile);
    buffer_deinit(&out);
}
