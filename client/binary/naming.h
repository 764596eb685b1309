/* Names later: gives a saved profile's frames the names, lines and inlining that the profiled host lacked. */
#pragma once

#include "client/binary/finder.h"
#include "proto/profile.h"

/* A frame never ends up with less than it had. What is wrong with a file becomes a note. Logs its errors. */
int naming_complete(Profile *profile, Finder *finder);
