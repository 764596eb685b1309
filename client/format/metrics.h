/* A daemon's Status in Prometheus's text exposition format. */
#pragma once

#include "base/buffer.h"
#include "proto/json.h"

void metrics_put(Buffer *out, json_object *status);
