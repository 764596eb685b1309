#include <criterion/criterion.h>

#include "base/cursor.h"

#define CURSOR(literal) cursor_of((literal), sizeof(literal) - 1)

Test(cursor, reads_the_last_byte_and_fails_on_the_next) {
    Cursor cursor = CURSOR("\x01\x02\x03\x04\x05\x06\x07");

    cr_assert_eq(cursor_u8(&cursor), 1);
    cr_assert_eq(cursor_u32(&cursor), 0x05040302);
    cr_assert_eq(cursor_u16(&cursor), 0x0706);
    cr_assert(cursor_take(&cursor, 0) && !cursor.failed);
    cr_assert(cursor_u8(&cursor) == 0 && cursor.failed);
}

Test(cursor, yields_only_zeros_after_a_failure) {
    Cursor cursor = CURSOR("1234567");

    cr_assert_eq(cursor_u64(&cursor), 0);
    cr_assert_eq(cursor_u8(&cursor), 0);
    cr_assert(cursor_slice(&cursor, 0).failed);
}

Test(cursor, refuses_an_array_whose_size_wraps_around) {
    Cursor fits = CURSOR("12345678"), wraps = fits;

    cr_assert_not_null(cursor_take_array(&fits, 2, 4));
    cr_assert_null(cursor_take_array(&wraps, (UINT64_C(1) << 62) + 1, 4));
}

Test(cursor, slice_ends_where_it_was_cut) {
    Cursor cursor = CURSOR("abc"), slice = cursor_slice(&cursor, 1);

    cr_assert(cursor_u16(&slice) == 0 && slice.failed);
    cr_assert(cursor_u8(&cursor) == 'b' && !cursor.failed);
}

Test(cursor, string_needs_its_nul_within_the_bytes) {
    Cursor cursor = CURSOR("ab\0cd");

    cr_assert(streq(cursor_string(&cursor), "ab") && !cursor.failed);
    cr_assert(streq(cursor_string(&cursor), "") && cursor.failed);
}

Test(cursor, reads_leb128_to_the_ends_of_its_range) {
    Cursor cursor =
        CURSOR("\x7f\x80\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
               "\x3f\x40\x80\x80\x80\x80\x80\x80\x80\x80\x40\x80\x80\x80\x80\x80\x80\x80\x80\x80\x7f");

    cr_assert_eq(cursor_uleb128(&cursor), 127);
    cr_assert_eq(cursor_uleb128(&cursor), 128);
    cr_assert_eq(cursor_uleb128(&cursor), UINT64_MAX);
    cr_assert_eq(cursor_sleb128(&cursor), 63);
    cr_assert_eq(cursor_sleb128(&cursor), -64);
    cr_assert_eq(cursor_sleb128(&cursor), INT64_MIN / 2);
    cr_assert_eq(cursor_sleb128(&cursor), INT64_MIN);
    cr_assert(cursor.left == 0 && !cursor.failed);
}

Test(cursor, leb128_that_does_not_end_yields_zero) {
    Cursor cut = CURSOR("\x81"), endless = CURSOR("\x81\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00");

    cr_assert(cursor_uleb128(&cut) == 0 && cut.failed);
    cr_assert(cursor_uleb128(&endless) == 0 && endless.failed);
}

Test(cursor, range_may_end_at_the_last_byte_and_no_later) {
    Cursor whole = CURSOR("abcde"), range = cursor_range(whole, 2, 3);

    cr_assert(range.at == whole.at + 2 && range.left == 3 && !range.failed);
    cr_assert(cursor_range(whole, 2, 4).failed && cursor_range(whole, 6, 0).failed);
    cr_assert(cursor_range(whole, UINT64_MAX, 2).failed && cursor_range(whole, 2, UINT64_MAX).failed);
    cr_assert(cursor_from(whole, 4).left == 1 && !cursor_from(whole, 5).failed &&
              cursor_from(whole, 6).failed);
}

Test(cursor, accepts_only_what_comes_next_in_full) {
    Cursor cursor = CURSOR("a\0bc");

    cr_assert(!CURSOR_ACCEPT(&cursor, "a\0c") && cursor.left == 4);
    cr_assert(CURSOR_ACCEPT(&cursor, "a\0b") && cursor.left == 1);
    cr_assert(!CURSOR_ACCEPT(&cursor, "c\0") && !cursor.failed);
    cr_assert(CURSOR_ACCEPT(&cursor, "c") && cursor.left == 0);
}
