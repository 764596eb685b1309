/* What a higher layer keeps with an object of a lower one, which releases it without knowing its type. */
#pragma once

#include "base/macro.h"

typedef struct Attachment {
    void (*release)(struct Attachment *attachment);
} Attachment;

static inline void attachment_release(Attachment **attachment) {
    Attachment *taken = TAKE_PTR(*attachment);

    if (taken)
        taken->release(taken);
}
