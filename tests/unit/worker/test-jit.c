#include <criterion/criterion.h>
#include <sys/mman.h>

#include "daemon/worker/jit-code.h"
#include "daemon/worker/jit.h"

#define ADDRESSES(...)                                                                                       \
    (const uint64_t[]) {                                                                                     \
        __VA_ARGS__, 0                                                                                       \
    }

static Buffer file, answer;

static void tear_down(void) {
    buffer_deinit(&file);
    buffer_deinit(&answer);
}

TestSuite(jit, .fini = tear_down);

/* The note, and "name:path:line" or "-" for each address. */
static const char *ask(const uint64_t *addresses) {
    _cleanup_(fd_set_deinit) FdSet files = {.fds = {memfd_create("jit", MFD_CLOEXEC)}, .n = 1};
    _cleanup_(buffer_deinit) Buffer request = {};

    cr_assert_eq(write(files.fds[0], file.bytes, file.size), (ssize_t)file.size);
    for (buffer_put_u64(&request, 1); *addresses; addresses++)
        buffer_put_u64(&request, *addresses);

    HelperCall call = {.request = cursor_of(request.bytes, request.size),
                       .request_fds = {.fds = {parcel_pack(&files)}, .n = 1}};
    cr_assert_eq(jit_handle_name(NULL, &call), 0);

    Cursor reply = cursor_of(call.reply.bytes, call.reply.size);
    answer.size = 0;
    buffer_put_text(&answer, cursor_string(&reply));
    while (reply.left)
        if (cursor_u32(&reply)) {
            const char *name = cursor_string(&reply), *path = cursor_string(&reply);
            buffer_printf(&answer, " %s:%s:%u", name, path, cursor_u32(&reply));
        } else
            buffer_put_text(&answer, " -");
    fd_set_deinit(&call.request_fds);
    buffer_deinit(&call.reply);
    return buffer_text(&answer);
}

static void expect(const uint64_t *addresses, const char *note, const char *names) {
    const char *text = ask(addresses);

    cr_expect(*note ? strstr(text, note) && endswith(text, names) : streq(text, names), "got \"%s\"", text);
}

static void put_words(const uint64_t *words, size_t n) {
    buffer_put(&file, words, n * sizeof(*words));
}

#define PUT_WORDS(...) put_words((uint64_t[]){__VA_ARGS__}, ELEMENTSOF(((uint64_t[]){__VA_ARGS__})))
#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

static void put_header(uint32_t padding) {
    PUT_WORDS(PAIR(0x4a695444, 1), PAIR(JITDUMP_HEADER_BYTES, 0), PAIR(padding, 1), 0, 0);
}

/* Names and paths are one letter, padded to a word. */
static void put_load(uint64_t start, uint64_t size, uint64_t index, char name) {
    PUT_WORDS(PAIR(0, 64), 0, 0, start, start, size, index, (uint64_t)name);
}

static void put_lines(uint64_t code, uint64_t first, uint64_t second) {
    PUT_WORDS(PAIR(2, 68), 0, code, 2, first, 10);
    buffer_put_string(&file, "p");
    PUT_WORDS(second, 11);
    buffer_put_string(&file, "\xff");
}

Test(jit, a_later_entry_takes_exactly_what_it_covers) {
    buffer_put_text(&file, "110 8 hidden\n100 40 old one\n0x110 0x10 new\r\n13f 2 last\n");
    expect(ADDRESSES(0xff, 0x10f, 0x110, 0x11f, 0x120, 0x13f, 0x141), "",
           " - old one::0 new::0 new::0 old one::0 last::0 -");
}

Test(jit, malformed_lines_cost_only_themselves) {
    buffer_put_text(&file, "junk\n100 ffffffffffffffff wraps\n10000000000000100 8 long\n200 8 good\n100 8\n");
    expect(ADDRESSES(0x100, 0x200), "malformed", " - good::0");
}

Test(jit, a_line_without_its_newline_is_ignored) {
    buffer_put_text(&file, "100 8 whole\n100 8 hal");
    expect(ADDRESSES(0x100), "half-written", " whole::0");
}

Test(jit, of_a_huge_map_the_end_is_read_from_a_lines_start) {
    buffer_put_text(&file, "100 8 first\n1200 8 cut\n300 8 last\n");
    size_t size = JIT_FILE_MAX_BYTES + strlen("100 8 first\n1") - file.size;
    memset(buffer_reserve(&file, size), ' ', size);
    file.size += size;
    expect(ADDRESSES(0x100, 0x200, 0x300), "too large", " - - last::0");
}

Test(jit, of_a_huge_dump_the_end_is_read_from_a_records_start) {
    put_header(0);
    put_load(0x100, 8, 1, 'f');
    PUT_WORDS(PAIR(99, 16 + JIT_FILE_MAX_BYTES), 0);
    memset(buffer_reserve(&file, JIT_FILE_MAX_BYTES), 0, JIT_FILE_MAX_BYTES);
    file.size += JIT_FILE_MAX_BYTES;
    put_load(0x200, 8, 2, 'g');
    expect(ADDRESSES(0x100, 0x200), "too large", " - g::0");
}

Test(jit, moved_code_takes_its_name_and_lines_along) {
    put_header(0);
    put_lines(0x100, 0x100, 0x108);
    put_load(0x100, 0x10, 7, 'f');
    put_load(0x200, 0x20, 8, 'g');
    PUT_WORDS(PAIR(1, 64), 0, 0, 0x200, 0x100, 0x200, 0x10, 7);
    expect(ADDRESSES(0x107, 0x108, 0x207, 0x208, 0x210), "", " f:p:10 f:p:11 f:p:10 f:p:11 g::0");
}

Test(jit, v8s_lines_are_shifted_back) {
    put_header(0xdeadbeef);
    put_lines(0x100, 0x140, 0x148);
    put_load(0x100, 0x10, 1, 'f');
    expect(ADDRESSES(0x107, 0x108), "", " f:p:10 f:p:11");
}

Test(jit, a_line_table_that_does_not_fill_its_record_is_dropped) {
    put_header(0);
    PUT_WORDS(PAIR(2, 64), 0, 0x100, 1, 0x100, 10, 'p', 'q');
    put_load(0x100, 0x10, 1, 'f');
    expect(ADDRESSES(0x100), "malformed line tables", " f::0");
}

Test(jit, a_record_counts_only_with_its_last_byte) {
    put_header(0);
    put_load(0x100, 8, 1, 'f');
    size_t whole = file.size;
    put_load(0x100, 8, 2, 'g');
    expect(ADDRESSES(0x100), "", " g::0");
    while (--file.size > whole)
        expect(ADDRESSES(0x100), "half-written", " f::0");
}
