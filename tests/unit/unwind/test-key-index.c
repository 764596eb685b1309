#include <criterion/criterion.h>

#include "daemon/unwind/key-index.h"

static int init_result(const uint32_t *entries, size_t n, uint32_t n_values) {
    _cleanup_(key_index_deinit) KeyIndex index = {};

    return key_index_init(&index, entries, n, n_values);
}

static int64_t find(const KeyIndex *index, uint32_t key) {
    uint32_t found;

    return key_index_find(index, key, &found) ? (int64_t)found : -1;
}

Test(key_index, refuses_keys_out_of_order_and_the_value_after_the_last) {
    cr_expect_eq(init_result((uint32_t[]){5, 5}, 2, 0), -EBADMSG);
    cr_expect_eq(init_result((uint32_t[]){1, UINT32_MAX, 2}, 3, 0), -EBADMSG);
    cr_expect_eq(init_result((uint32_t[]){5, 3}, 1, 3), -EBADMSG);
    cr_expect_eq(init_result((uint32_t[]){5, 2}, 1, 3), 0);
}

Test(key_index, an_empty_one_finds_nothing) {
    _cleanup_(key_index_deinit) KeyIndex index = {};

    cr_assert_eq(key_index_init(&index, NULL, 0, 0), 0);
    cr_expect(find(&index, 0) == -1 && find(&index, UINT32_MAX) == -1);
}

Test(key_index, keys_that_differ_only_in_the_bits_that_values_displace_stay_apart) {
    for (uint32_t n_values = 2; n_values <= 1 << 20; n_values *= 2) {
        const uint32_t entries[] = {7, n_values - 1, 0x80000007, 0, UINT32_MAX, 1};
        _cleanup_(key_index_deinit) KeyIndex index = {};

        cr_assert_eq(key_index_init(&index, entries, 3, n_values), 0);
        cr_expect(find(&index, 6) == -1 && find(&index, 7) == n_values - 1 &&
                      find(&index, 0x80000006) == n_values - 1 && find(&index, 0x80000007) == 0 &&
                      find(&index, UINT32_MAX - 1) == 0 && find(&index, UINT32_MAX) == 1,
                  "With %u values", n_values);
        cr_expect_leq(index.n_buckets, 2 * n_values);
    }
}
