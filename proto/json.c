#include <limits.h>

#include "base/text.h"
#include "proto/json.h"

DEFINE_CLEANUP(json_tokener *, json_tokener_free);

static int refuse(JsonError *error, size_t offset, const char *reason) {
    *error = (JsonError){offset, reason};
    return -EBADMSG;
}

int json_parse(const char *text, size_t size, json_object **ret, JsonError *error) {
    _cleanup_(json_tokener_freep) json_tokener *tokener = json_tokener_new_ex(JSON_DEPTH_MAX);

    if (!tokener)
        return -ENOMEM;
    if (size == 0 || size >= INT_MAX)
        return refuse(error, 0, size ? "too long" : "empty");

    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    _cleanup_(json_object_putp) json_object *json = json_tokener_parse_ex(tokener, text, (int)size);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);

    if (status != json_tokener_success)
        return refuse(error, end,
                      status == json_tokener_continue ? "unexpected end" : json_tokener_error_desc(status));
    if (end != size)
        return refuse(error, end, "text after the end");
    if (!json_object_is_type(json, json_type_object))
        return refuse(error, 0, "not an object");
    *ret = TAKE_PTR(json);
    return 0;
}

const char *json_as_string(json_object *value) {
    if (!json_object_is_type(value, json_type_string))
        return NULL;

    const char *text = json_object_get_string(value);
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

int json_as_u64(json_object *value, uint64_t *ret) {
    if (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0 ||
        json_object_get_uint64(value) > INT64_MAX)
        return -EINVAL;
    *ret = json_object_get_uint64(value);
    return 0;
}

size_t json_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_get(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *json_get_string(json_object *object, const char *key) {
    const char *text = json_as_string(json_get(object, key));

    return text ? text : "";
}

uint64_t json_get_u64(json_object *object, const char *key) {
    uint64_t value;

    return json_as_u64(json_get(object, key), &value) < 0 ? 0 : value;
}

bool json_get_bool(json_object *object, const char *key) {
    json_object *value = json_get(object, key);

    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value);
}

static void give_up(json_object **container, json_object *value) {
    json_object_put(value);
    json_object_put(TAKE_PTR(*container));
}

void json_set(json_object **object, const char *key, json_object *value) {
    if (!*object || !value || json_object_object_add(*object, key, value) < 0)
        give_up(object, value);
}

void json_append(json_object **array, json_object *value) {
    if (!*array || !value || json_object_array_add(*array, value) < 0)
        give_up(array, value);
}

void json_set_string(json_object **object, const char *key, const char *bytes) {
    json_set(object, key, json_new_string(bytes));
}

void json_set_u64(json_object **object, const char *key, uint64_t value) {
    json_set(object, key, json_object_new_int64((int64_t)MIN(value, INT64_MAX)));
}

void json_set_bool(json_object **object, const char *key, bool value) {
    json_set(object, key, json_object_new_boolean(value));
}

json_object *json_new_string(const char *bytes) {
    _cleanup_(buffer_deinit) Buffer repaired = {};

    text_put_utf8(&repaired, bytes, strlen(bytes));
    const char *text = buffer_text(&repaired);
    return repaired.failed ? NULL : json_object_new_string(text);
}
