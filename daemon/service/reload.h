/* Reads the configuration again. That waits for the disk and for name services, so it happens in a thread. */
#pragma once

#include <event2/event.h>

#include "daemon/config/config.h"

typedef struct Reload Reload;

/* Called from the event loop. It takes over the new settings, which are NULL if they are bad. */
typedef void ReloadCallback(void *userdata, Config *config);

int reload_new(struct event_base *loop, const char *path, ReloadCallback *callback, void *userdata,
               Reload **ret);
void reload_free(Reload *reload);

/* During one reading, it has another follow. */
void reload_request(Reload *reload);
