/* Writing goes straight to text: a json-c object for each row would cost more than taking the samples did. */
#include <inttypes.h>

#include "base/text.h"
#include "proto/json.h"
#include "proto/profile-json.h"

static void put_value(Buffer *out, const Profile *profile, const Column *column, const void *row) {
    uint64_t value = column_get(column, row);

    if (column->type == COLUMN_STRING)
        text_put_json(out, profile_string(profile, (ProfileString)value));
    else if (column->type == COLUMN_ENUM)
        text_put_json(out, column->names[value]);
    else if (column->type == COLUMN_FLAG)
        buffer_put_text(out, value ? "true" : "false");
    else if (column->type == COLUMN_OPTIONAL_ROW && value == PROFILE_NONE)
        buffer_put_text(out, "null");
    else if (column->type == COLUMN_ADDRESS) {
        buffer_put_text(out, "\"0x");
        buffer_put_hex(out, value);
        buffer_put_char(out, '"');
    } else
        buffer_put_decimal(out, value);
}

static void put_key(Buffer *out, const char *before, const char *key) {
    buffer_put_text(out, before);
    buffer_put_char(out, '"');
    buffer_put_text(out, key);
    buffer_put_text(out, "\": ");
}

static void put_by_row(Buffer *out, const Profile *profile, const Table *table) {
    size_t n_rows = table_rows(table, profile)->n;

    buffer_put_char(out, '[');
    for (size_t i = 0; i < n_rows; i++) {
        for (const Column *column = table->columns; column->name; column++) {
            put_key(out, column == table->columns ? "\n    {" : ", ", column->name);
            put_value(out, profile, column, table_row(table, profile, i));
        }
        buffer_put_text(out, i + 1 < n_rows ? "}," : "}\n  ");
    }
    buffer_put_char(out, ']');
}

static void put_by_column(Buffer *out, const Profile *profile, const Table *table) {
    for (const Column *column = table->columns; column->name; column++) {
        put_key(out, column == table->columns ? "{\n    " : ",\n    ", column->name);
        buffer_put_char(out, '[');
        for (size_t i = 0; i < table_rows(table, profile)->n; i++) {
            if (i)
                buffer_put_char(out, ',');
            put_value(out, profile, column, table_row(table, profile, i));
        }
        buffer_put_char(out, ']');
    }
    buffer_put_text(out, "\n  }");
}

int profile_to_json(const Profile *profile, Buffer *out) {
    ProfileTotals totals = profile_totals(profile);

    buffer_printf(out, "{\n  \"version\": %d,\n  \"samples\": %" PRIu64 ",\n  \"truncated\": %" PRIu64,
                  PROFILE_JSON_VERSION, totals.samples, totals.truncated);
    for (const Column *column = profile_info_table.columns; column->name; column++) {
        put_key(out, ",\n  ", column->name);
        put_value(out, profile, column, &profile->info);
    }
    ARRAY_FOREACH(table, profile_tables) {
        put_key(out, ",\n  ", table->name);
        (table->is_long ? put_by_column : put_by_row)(out, profile, table);
    }
    buffer_put_text(out, "\n}\n");
    return buffer_status(out);
}

static int address_from_text(const char *text, uint64_t *ret) {
    const char *digits = startswith(text, "0x");
    size_t n_digits = digits ? strspn(digits, "0123456789abcdefABCDEF") : 0;

    if (n_digits == 0 || n_digits > 16 || digits[n_digits])
        return -EINVAL;
    *ret = strtoull(digits, NULL, 16);
    return 0;
}

static int value_from_text(Profile *profile, const Column *column, const char *text, uint64_t *ret) {
    ProfileString string;

    if (column->type == COLUMN_ADDRESS)
        return address_from_text(text, ret);

    if (column->type == COLUMN_STRING) {
        if (profile_add_string(profile, text, &string) < 0)
            return -ENOMEM;
        *ret = string;
        return 0;
    }

    for (size_t i = 0; i < column->n_names; i++)
        if (streq(text, column->names[i])) {
            *ret = i;
            return 0;
        }
    return -EINVAL;
}

static int read_value(Profile *profile, const Column *column, json_object *json, void *row) {
    uint64_t value = 0;
    int r;

    if (!json)
        return 0;

    if (column->type == COLUMN_FLAG) {
        r = json_object_is_type(json, json_type_boolean) ? 0 : -EINVAL;
        value = json_object_get_boolean(json) != 0;
    } else if (column->type == COLUMN_ADDRESS || column->type == COLUMN_STRING || column->type == COLUMN_ENUM)
        r = json_as_string(json) ? value_from_text(profile, column, json_as_string(json), &value) : -EINVAL;
    else
        r = json_as_u64(json, &value);
    return r < 0 ? r : column_set(column, row, value);
}

/* In a long table, `json` holds one array for each column; otherwise it is the row. */
static int read_row(Profile *profile, const Table *table, json_object *json, size_t number, void *row,
                    ProfileError *error) {
    if (!row)
        return -ENOMEM;
    if (!json_object_is_type(json, json_type_object))
        return profile_error(error, "%s, row %zu: not an object", table->name, number);

    for (const Column *column = table->columns; column->name; column++) {
        json_object *value = json_get(json, column->name);
        if (value && table->is_long)
            value = json_object_array_get_idx(value, number);

        int r = read_value(profile, column, value, row);
        if (r == -ENOMEM)
            return r;
        if (r < 0)
            return profile_error(error, "%s, row %zu: \"%s\" has an invalid value", table->name, number,
                                 column->name);
    }
    return 0;
}

/* Any column may be missing, the first too. */
static json_object *first_column_present(const Table *table, json_object *json) {
    json_object *values = NULL;

    for (const Column *column = table->columns; !values && column->name; column++)
        values = json_get(json, column->name);
    return values;
}

static int count_rows(const Table *table, json_object *json, size_t *ret, ProfileError *error) {
    if (!json_object_is_type(json, table->is_long ? json_type_object : json_type_array))
        return profile_error(error, "\"%s\" has the wrong type", table->name);

    size_t n_rows = json_length(table->is_long ? first_column_present(table, json) : json);
    for (const Column *column = table->columns; table->is_long && column->name; column++) {
        json_object *values = json_get(json, column->name);
        if (values && (!json_object_is_type(values, json_type_array) || json_length(values) != n_rows))
            return profile_error(error, "%s: \"%s\" is not an array of %zu values", table->name, column->name,
                                 n_rows);
    }
    *ret = n_rows;
    return 0;
}

static int read_table(Profile *profile, const Table *table, json_object *json, ProfileError *error) {
    size_t n_rows = 0;
    int r = json ? count_rows(table, json, &n_rows, error) : 0;

    for (size_t i = 0; r >= 0 && i < n_rows; i++)
        r = read_row(profile, table, table->is_long ? json : json_object_array_get_idx(json, i), i,
                     table_append(table, profile), error);
    return r;
}

static int check_version(json_object *json, ProfileError *error) {
    uint64_t version = json_get_u64(json, "version");

    if (version == 0 || !json_get(json, "stacks"))
        return profile_error(error, "not a profd profile: \"version\" or \"stacks\" is missing");
    if (version > PROFILE_JSON_VERSION)
        return profile_error(error, "format version %" PRIu64 " needs a newer release of profd", version);
    return 0;
}

int profile_from_json(const char *text, size_t size, Profile **ret, ProfileError *error) {
    _cleanup_(json_object_putp) json_object *json = NULL;
    _cleanup_(profile_freep) Profile *profile = NULL;
    JsonError syntax;

    int r = json_parse(text, size, &json, &syntax);
    if (r == -EBADMSG)
        return profile_error(error, "invalid JSON at offset %zu: %s", syntax.offset, syntax.reason);
    if (r >= 0)
        r = check_version(json, error);
    if (r >= 0)
        r = profile_new(&profile);
    if (r >= 0)
        r = read_row(profile, &profile_info_table, json, 0, &profile->info, error);
    ARRAY_FOREACH(table, profile_tables)
        if (r >= 0)
            r = read_table(profile, table, json_get(json, table->name), error);
    if (r >= 0)
        r = profile_check(profile, error);
    if (r >= 0)
        *ret = TAKE_PTR(profile);
    return r;
}
