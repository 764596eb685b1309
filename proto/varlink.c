#include <sys/socket.h>

#include "base/embed.h"
#include "base/text.h"
#include "proto/varlink.h"

#include "io.profd.profiler.varlink.embedded.h"
#include "org.varlink.service.varlink.embedded.h"

EMBED_TEXT(profd_interface_text, "proto/io.profd.profiler.varlink");
EMBED_TEXT(varlink_interface_text, "proto/org.varlink.service.varlink");

int varlink_put_message(Buffer *out, json_object *message) {
    int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    size_t size;
    const char *text = message ? json_object_to_json_string_length(message, flags, &size) : NULL;

    if (!text)
        return -ENOMEM;
    buffer_put(out, text, size + 1);
    return buffer_status(out);
}

int varlink_address(const char *path, struct sockaddr_un *ret) {
    if (!*path)
        return -EINVAL;
    if (strlen(path) >= sizeof(ret->sun_path))
        return -ENAMETOOLONG;
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    text_copy(ret->sun_path, sizeof(ret->sun_path), path);
    return 0;
}
