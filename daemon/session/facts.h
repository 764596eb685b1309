/* What every profile says of the host that it is from, and of how it was sampled. */
#pragma once

#include "proto/event.h"
#include "proto/profile.h"

int facts_add(Profile *profile, const char *sampler, const char *target, Event event, uint32_t frequency);
