#include <criterion/criterion.h>

#include "proto/varlink.h"

Test(json, parses_exactly_one_strict_object) {
    static const char *const refused[] = {
        "",
        "{",
        "[]",
        "null",
        "7 ",
        "{}{}",
        "{} x",
        "{\"a\":1,}",
        "{\"a\":\"\xff\"}",
        "{/**/}",
        "{\"a\":[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]}",
    };
    _cleanup_(json_object_putp) json_object *json = NULL;
    JsonError error;

    ARRAY_FOREACH(text, refused)
        cr_assert(json_parse(*text, strlen(*text), &json, &error) == -EBADMSG && *error.reason, "%s", *text);
    cr_assert_eq(json_parse("{}\0{}", 5, &json, &error), -EBADMSG);
    cr_assert_eq(json_parse(" {} \n", 5, &json, &error), 0);
}

Test(json, getters_convert_nothing) {
    static const char text[] = "{\"max\":9223372036854775807,\"over\":9223372036854775808,\"minus\":-1,"
                               "\"real\":1.0,\"digits\":\"1\",\"nul\":\"a\\u0000b\",\"yes\":true}";
    _cleanup_(json_object_putp) json_object *json = NULL;
    JsonError error;

    cr_assert_eq(json_parse(text, strlen(text), &json, &error), 0);
    cr_assert_eq(json_get_u64(json, "max"), INT64_MAX);
    cr_assert(!json_get_u64(json, "over") && !json_get_u64(json, "minus") && !json_get_u64(json, "real") &&
              !json_get_u64(json, "digits") && !json_get_u64(NULL, "max"));
    cr_assert(!*json_get_string(json, "max") && !*json_get_string(json, "nul"));
    cr_assert(json_get_bool(json, "yes") && !json_get_bool(json, "max"));
}

Test(json, one_missing_value_fails_the_whole_message) {
    _cleanup_(buffer_deinit) Buffer out = {};
    json_object *message = json_object_new_object();

    json_set(&message, "a", NULL);
    json_set_string(&message, "b", "text");
    cr_assert_eq(varlink_put_message(&out, message), -ENOMEM);
}

Test(varlink, message_is_valid_utf8_and_ends_with_a_nul) {
    static const char expected[] = "{\"path\":\"/\\\\xff\",\"n\":9223372036854775807}";
    _cleanup_(json_object_putp) json_object *message = json_object_new_object();
    _cleanup_(buffer_deinit) Buffer out = {};

    json_set_string(&message, "path", "/\xff");
    json_set_u64(&message, "n", UINT64_MAX);
    cr_assert(varlink_put_message(&out, message) == 0 && out.size == sizeof(expected));
    cr_assert_str_eq(out.bytes, expected);
}

Test(varlink, address_takes_the_longest_path_that_fits) {
    struct sockaddr_un address;
    char path[sizeof(address.sun_path) + 1] = {};

    cr_assert_eq(varlink_address(path, &address), -EINVAL);
    memset(path, 'a', sizeof(address.sun_path));
    cr_assert_eq(varlink_address(path, &address), -ENAMETOOLONG);
    cr_assert(varlink_address(path + 1, &address) == 0 && streq(address.sun_path, path + 1));
}
