#include <arpa/inet.h>
#include <ctype.h>

#include "client/push/grpc-web.h"

#define WIRE_TYPE_BITS 3
#define WIRE_TYPE_BYTES 2

void grpc_put_bytes(Buffer *out, unsigned field, const void *bytes, size_t size) {
    buffer_put_uleb128(out, field << WIRE_TYPE_BITS | WIRE_TYPE_BYTES);
    buffer_put_uleb128(out, size);
    buffer_put(out, bytes, size);
}

void grpc_put_message(Buffer *out, unsigned field, const Buffer *message) {
    grpc_put_bytes(out, field, message->bytes, message->size);
    out->failed = out->failed || message->failed;
}

void grpc_put_true(Buffer *out, unsigned field) {
    buffer_put_uleb128(out, field << WIRE_TYPE_BITS);
    buffer_put_uleb128(out, 1);
}

void grpc_frame(Buffer *message) {
    Buffer framed = {.failed = message->failed};

    buffer_put_char(&framed, 0); /* not compressed */
    buffer_put_u32(&framed, htonl((uint32_t)message->size));
    buffer_put(&framed, message->bytes, message->size);
    buffer_deinit(message);
    *message = framed;
}

/* Appends the rest of the line that has the name in it, in either case. Returns whether there is one. */
static bool put_value(Buffer *out, const Buffer *reply, const char *name) {
    for (size_t at = 0, size = strlen(name); at + size <= reply->size; at++) {
        if (strncasecmp(reply->bytes + at, name, size) != 0)
            continue;
        for (at += size; at < reply->size && reply->bytes[at] == ' ';)
            at++;
        for (; at < reply->size && !iscntrl((uint8_t)reply->bytes[at]); at++)
            buffer_put_char(out, reply->bytes[at]);
        return true;
    }
    return false;
}

long grpc_find_status(const Buffer *reply, Buffer *words) {
    static const struct {
        const char *code;
        long status;
    } meanings[] = {{"0", 200}, {"3", 400}, {"7", 403}, {"8", 429}, {"12", 404}, {"16", 401}};
    _cleanup_(buffer_deinit) Buffer code = {};

    if (!put_value(&code, reply, "grpc-status:"))
        return 0;
    put_value(words, reply, "grpc-message:");
    if (strstr(buffer_text(words), "larger than max"))
        return 413;
    ARRAY_FOREACH(meaning, meanings)
        if (streq(meaning->code, buffer_text(&code)))
            return meaning->status;
    return 503;
}
