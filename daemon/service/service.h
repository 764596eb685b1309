/* The daemon's life as a system service: start, signals, reload, and what systemd is told. */
#pragma once

#include "daemon/config/config.h"

typedef struct ServicePaths {
    const char *socket, *config, *state_dir;
} ServicePaths;

/* Returns after SIGTERM or SIGINT. Reloading replaces the settings in place. Logs why it fails. */
int service_run(const ServicePaths *paths, Config *config);
