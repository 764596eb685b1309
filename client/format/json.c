/* The stored form. It keeps every thread, process and unit, so no option changes it. */
#include "client/format/format.h"
#include "proto/profile-json.h"

int format_json(const Profile *profile, const FormatOptions *options, Buffer *out) {
    return profile_to_json(profile, out);
}
