/* json-c with strict types and sticky allocation failures. */
#pragma once

#include <json-c/json.h>

#include "base/macro.h"

#define JSON_DEPTH_MAX 16

DEFINE_CLEANUP(json_object *, json_object_put);

typedef struct JsonError {
    size_t offset;
    const char *reason;
} JsonError;

/* Parses exactly one object, in valid UTF-8. Fails with -EBADMSG and the error filled in, or with -ENOMEM. */
int json_parse(const char *text, size_t size, json_object **ret, JsonError *error);

/* NULL for a value of another type, and for a string with a NUL in it. */
const char *json_as_string(json_object *value);
/* -EINVAL for anything but a whole number from 0 to INT64_MAX. */
int json_as_u64(json_object *value, uint64_t *ret);
/* 0 for anything but an array. */
size_t json_length(json_object *array);

/* A missing key, a null and a value of another type all give NULL, "", 0 or false. The object may be NULL. */
json_object *json_get(json_object *object, const char *key);
const char *json_get_string(json_object *object, const char *key);
uint64_t json_get_u64(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);

/* These take over the value. If anything cannot be allocated they free the container and set it to NULL, and
 * given a NULL container or value they do the same: build a whole tree, then check its root once. */
void json_set(json_object **object, const char *key, json_object *value);
void json_append(json_object **array, json_object *value);
void json_set_string(json_object **object, const char *key, const char *bytes);
void json_set_u64(json_object **object, const char *key, uint64_t value);
void json_set_bool(json_object **object, const char *key, bool value);

/* Repairs invalid UTF-8. */
json_object *json_new_string(const char *bytes);
