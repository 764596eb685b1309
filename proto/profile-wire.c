#include "proto/profile-wire.h"
#include "base/buffer.h"

/* A chunk ends with the string or row that takes it past this. */
#define CHUNK_BYTES (128 * KIB)

static json_object *encode_strings(ProfileEncoder *encoder) {
    json_object *chunk = json_object_new_object(), *strings = json_object_new_array();

    for (size_t size = 0;
         size < CHUNK_BYTES && encoder->n_strings_sent + 1 < encoder->profile->strings.offsets.n;) {
        const char *text = profile_string(encoder->profile, (ProfileString)++encoder->n_strings_sent);
        json_append(&strings, json_object_new_string(text));
        size += strlen(text) + 3;
    }
    json_set_string(&chunk, "table", "strings");
    json_set(&chunk, "strings", strings);
    return chunk;
}

static void pack_row(Buffer *packed, const Table *table, const void *row) {
    for (const Column *column = table->columns; column->name; column++) {
        uint64_t value = column_get(column, row);

        if (column->type == COLUMN_OPTIONAL_ROW && value == PROFILE_NONE)
            buffer_put_char(packed, '-');
        else
            buffer_put_hex(packed, value);
        buffer_put_char(packed, column[1].name ? ' ' : ';');
    }
}

static json_object *chunk_of_rows(const Table *table, const Buffer *packed) {
    json_object *chunk = json_object_new_object(), *columns = json_object_new_array();

    for (const Column *column = table->columns; column->name; column++)
        json_append(&columns, json_object_new_string(column->name));
    json_set_string(&chunk, "table", table->name);
    json_set(&chunk, "columns", columns);
    json_set(&chunk, "rows",
             packed->failed ? NULL : json_object_new_string_len(packed->bytes, (int)packed->size));
    return chunk;
}

int profile_encode_chunk(ProfileEncoder *encoder, json_object **ret) {
    _cleanup_(buffer_deinit) Buffer packed = {};
    const Profile *profile = encoder->profile;
    json_object *chunk;
    bool more = true;

    while (encoder->table < TABLE_COUNT &&
           encoder->row == table_rows(&profile_tables[encoder->table], profile)->n) {
        encoder->table++;
        encoder->row = 0;
    }

    if (encoder->n_strings_sent + 1 < profile->strings.offsets.n)
        chunk = encode_strings(encoder);
    else if (encoder->table < TABLE_COUNT) {
        const Table *table = &profile_tables[encoder->table];
        while (packed.size < CHUNK_BYTES && encoder->row < table_rows(table, profile)->n)
            pack_row(&packed, table, table_row(table, profile, encoder->row++));
        chunk = chunk_of_rows(table, &packed);
    } else {
        pack_row(&packed, &profile_info_table, &profile->info);
        chunk = chunk_of_rows(&profile_info_table, &packed);
        more = false;
    }

    if (!chunk)
        return -ENOMEM;
    *ret = chunk;
    return more;
}

static int decode_strings(Profile *profile, json_object *strings, ProfileError *error) {
    for (size_t i = 0; i < json_length(strings); i++) {
        const char *text = json_as_string(json_object_array_get_idx(strings, i));
        ProfileString string;

        int r = text ? profile_add_string(profile, text, &string) : 0;
        if (r <= 0)
            return r < 0 ? r : profile_error(error, "a string is invalid or repeated");
    }
    return 0;
}

/* Returns what follows the value and its separator, or NULL. */
static const char *unpack_value(const char *at, char separator, uint64_t *ret) {
    const char *start = at;
    uint64_t value = 0;

    if (*at == '-') {
        value = PROFILE_NONE;
        at++;
    } else
        for (; (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f'); at++)
            value = value << 4 | (uint64_t)(*at <= '9' ? *at - '0' : *at - 'a' + 10);

    if (at == start || at - start > 16 || *at != separator)
        return NULL;
    *ret = value;
    return at + 1;
}

static int decode_rows(Profile *profile, const Table *table, json_object *chunk, ProfileError *error) {
    json_object *names = json_get(chunk, "columns");
    const Column *columns[TABLE_COLUMNS_MAX];
    size_t n_columns = json_length(names);

    if (n_columns == 0 || n_columns > ELEMENTSOF(columns))
        return profile_error(error, "%s: wrong number of columns", table->name);
    for (size_t i = 0; i < n_columns; i++) {
        const char *name = json_as_string(json_object_array_get_idx(names, i));
        columns[i] = name ? table_find_column(table, name) : NULL;
    }

    for (const char *at = json_get_string(chunk, "rows"); *at;) {
        void *row = table == &profile_info_table ? &profile->info : table_append(table, profile);
        if (!row)
            return -ENOMEM;

        for (size_t i = 0; i < n_columns; i++) {
            uint64_t value;
            at = unpack_value(at, i + 1 < n_columns ? ' ' : ';', &value);
            if (!at || (columns[i] && column_set(columns[i], row, value) < 0))
                return profile_error(error, "%s: malformed row", table->name);
        }
    }
    return 0;
}

int profile_decode_chunk(Profile *profile, json_object *chunk, ProfileError *error) {
    const char *name = json_get_string(chunk, "table");

    if (streq(name, "strings"))
        return decode_strings(profile, json_get(chunk, "strings"), error);
    if (streq(name, profile_info_table.name))
        return decode_rows(profile, &profile_info_table, chunk, error);
    ARRAY_FOREACH(table, profile_tables)
        if (streq(name, table->name))
            return decode_rows(profile, table, chunk, error);

    /* A newer daemon may have more tables. */
    return 0;
}
