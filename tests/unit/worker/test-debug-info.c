/* Programs whose sources are known by construction, built and packaged in each way that people do. */
#include "tests/unit/worker/lab.h"

#define LEAF "outer /src/main.c:401 > middle /src/middle.h:200 > leaf /src/include/leaf.h:100"
#define NO_LINES ", so inlined functions and lines are missing"
#define CORRUPT "the DWARF is corrupt" NO_LINES
/* dwz leaves a file alone that has too little to share. */
#define MANY_TYPES " -include stdio.h -include signal.h -fno-eliminate-unused-debug-types"
#define OTHER_BUILD "a debug file of another build was ignored"

/* Builds "full", and returns the address at which it has LEAF. */
static uint64_t build(Lab *lab, const char *compiler) {
    lab_run(lab,
            "cc='%s -O2 -g'; $cc -w -c $SOURCES/inlines.c -o 1.o; $cc -w -c -DOTHER_UNIT $SOURCES/inlines.c "
            "-o 2.o;"
            "$cc 1.o 2.o -o full",
            compiler);
    lab_offer(lab, "full");
    return lab_address(lab, "full", "probe_leaf");
}

static void split(Lab *lab) {
    lab_run(lab,
            "objcopy --only-keep-debug full debug; objcopy --strip-all --add-gnu-debuglink=debug full bare");
}

static void expect_probe(Lab *lab, const char *probe, const char *description) {
    lab_expect(lab, lab_address(lab, "full", probe), description, "");
}

static void expect_all_probes(Lab *lab) {
    expect_probe(lab, "probe_outer", "outer /src/main.c:400");
    expect_probe(lab, "probe_middle", "outer /src/main.c:401 > middle /src/middle.h:201");
    expect_probe(lab, "probe_leaf", LEAF);
    expect_probe(lab, "probe_rare", "outer /src/main.c:404 > rare /src/main.c:300");
}

static void expect_links(Lab *lab, const char *debug_link, uint32_t position, const char *path,
                         const char *id) {
    Cursor reply = lab_ask(lab, WORKER_LINKS, NULL, 0);
    const char *found_link = cursor_string(&reply);
    uint32_t found_position = cursor_u32(&reply);
    const char *found_path = cursor_string(&reply), *found_id = cursor_string(&reply);

    cr_expect(streq(found_link, debug_link) && found_position == position && streq(found_path, path) &&
                  streq(found_id, id) && !reply.failed && reply.left == 0,
              "\"%s\", %u, \"%s\", \"%s\"", found_link, found_position, found_path, found_id);
}

/* Copies "full" to "damaged", with bytes (as printf writes them) at an offset that wraps within a section. */
static void damage(Lab *lab, const char *section, unsigned offset, const char *bytes) {
    lab_run(lab,
            "set -- $(readelf -SW full | sed -n 's/.* %s //p'); cp full damaged;"
            "printf '%s' | dd of=damaged bs=1 seek=$((0x$3 + %u %% 0x$4)) conv=notrunc status=none",
            section, bytes, offset);
    lab_offer(lab, "damaged");
}

Test(debug_info, gives_inlined_functions_and_lines_from_each_compiler_and_format) {
    static const char *const compilers[] = {
        "gcc -gdwarf-4",    "gcc -gdwarf-5",   "gcc -gdwarf64",   "gcc -gz=zlib",
        "gcc -gz=zlib-gnu", "clang -gdwarf-4", "clang -gdwarf-5", "clang -ffunction-sections",
    };
    _cleanup_(lab_stop) Lab lab = lab_start();

    ARRAY_FOREACH(compiler, compilers) {
        build(&lab, *compiler);
        expect_all_probes(&lab);
        expect_probe(&lab, "probe_across", "across /src/other.c:500");
    }
}

Test(debug_info, follows_references_between_units_after_lto) {
    static const char *const compilers[] = {"gcc -flto", "clang -flto -fuse-ld=lld -Qunused-arguments"};
    _cleanup_(lab_stop) Lab lab = lab_start();

    ARRAY_FOREACH(compiler, compilers) {
        build(&lab, *compiler);
        expect_all_probes(&lab);
        expect_probe(&lab, "probe_across", "outer /src/main.c:402 > across /src/other.c:500");
    }
}

Test(debug_info, cold_part_belongs_to_its_function_with_or_without_symbols) {
    _cleanup_(lab_stop) Lab lab = lab_start();

    build(&lab, "gcc -freorder-blocks-and-partition");
    uint64_t cold = lab_address(&lab, "full", "outer.cold");
    lab_run(&lab,
            "objcopy --strip-debug full symbols; objcopy --strip-all --keep-section='.debug_*' full dwarf");

    lab_offer(&lab, "symbols");
    lab_expect(&lab, cold, "outer", "");
    lab_offer(&lab, "dwarf");
    cr_expect_str_eq(lab_describe(&lab, cold, false), "outer > rare");
    expect_all_probes(&lab);
}

Test(debug_info, ignores_code_that_the_linker_discarded) {
    static const char *const compilers[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -Qunused-arguments",
                                            "gcc -fuse-ld=lld -Wl,--no-rosegment"};
    _cleanup_(lab_stop) Lab lab = lab_start();
    char command[128];

    ARRAY_FOREACH(compiler, compilers) {
        snprintf(command, sizeof(command), "%s -ffunction-sections -Wl,--gc-sections,-z,noseparate-code",
                 *compiler);
        cr_assert_lt(build(&lab, command), 16384, "the discarded function does not reach that far");
        expect_all_probes(&lab);
        lab_expect(&lab, lab_address(&lab, "full", "_start"), "_start", "");
    }
}

Test(debug_info, chain_that_is_too_long_keeps_both_ends) {
    _cleanup_(lab_stop) Lab lab = lab_start();

    lab_run(&lab, "{ echo '#define F static inline __attribute__((always_inline)) void';"
                  "echo 'F f0(void) { __asm__ volatile(\"probe: nop\"); }';"
                  "for i in $(seq 200); do echo \"F f$i(void) { f$((i - 1))(); }\"; done;"
                  "echo 'int main(void) { f200(); }'; } >deep.c; clang -O1 -g deep.c -o full");
    lab_offer(&lab, "full");

    const char *chain = lab_describe(&lab, lab_address(&lab, "full", "probe"), false);
    cr_expect(startswith(chain, "main > f200 > f125 > f124 > ") && endswith(chain, " > f1 > f0"), "%s",
              chain);
}

Test(debug_info, split_dwarf_gives_lines_and_says_what_is_missing) {
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc -gsplit-dwarf");

    lab_expect(&lab, lab_address(&lab, "full", "_start"), "_start", "");
    lab_expect(&lab, leaf, "outer /src/include/leaf.h:100",
               "split DWARF (.dwo, .dwp) is not read, so inlined functions are missing");
}

Test(debug_info, corrupt_dwarf_leaves_the_symbols_and_a_note) {
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc");

    damage(&lab, ".debug_info", 4, "\\77");
    lab_expect(&lab, leaf, "outer", CORRUPT);
    damage(&lab, ".debug_abbrev", 0, "\\0");
    lab_expect(&lab, leaf, "outer", CORRUPT);

    damage(&lab, ".debug_line", 4, "\\77");
    lab_expect(&lab, leaf, "outer", CORRUPT);
    lab_expect(&lab, lab_address(&lab, "full", "probe_across"), "across /src/other.c:500", CORRUPT);

    leaf = build(&lab, "gcc -gz=zlib");
    damage(&lab, ".debug_info", 100, "garbage");
    lab_expect(&lab, leaf, "outer", CORRUPT);
    damage(&lab, ".debug_info", 0, "\\77");
    lab_expect(&lab, leaf, "outer", "the DWARF's compression is not supported" NO_LINES);
}

Test(debug_info, survives_random_damage) {
    static const char *const sections[] = {".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists"};
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc");
    unsigned seed = 3;
    char byte[8];

    for (size_t round = 0; round < 100; round++) {
        snprintf(byte, sizeof(byte), "\\%o", rand_r(&seed) % 256U);
        damage(&lab, sections[round % ELEMENTSOF(sections)], rand_r(&seed) % 4096U, byte);
        cr_assert(startswith(lab_describe(&lab, leaf, false), "outer"), "round %zu", round);
    }
}

Test(debug_info, dwarf_that_does_not_fit_in_memory_leaves_the_symbols_and_a_note) {
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc -gz=zlib");

    /* The size in the compression header grows by 4 GiB. */
    damage(&lab, ".debug_info", 12, "\\1");
    lab_expect(&lab, leaf, "outer", "the DWARF is too large" NO_LINES);
    lab_offer(&lab, "full");
    lab_expect(&lab, leaf, LEAF, "");
}

Test(debug_file, is_the_first_candidate_of_the_same_build) {
    static const char *const compilers[] = {"gcc -Wl,--build-id", "gcc -Wl,--build-id=none"};
    _cleanup_(lab_stop) Lab lab = lab_start();
    char other[64];

    ARRAY_FOREACH(compiler, compilers) {
        snprintf(other, sizeof(other), "%s -Dleaf=wrong", *compiler);
        build(&lab, other);
        lab_run(&lab, "objcopy --only-keep-debug full other; echo text >text");
        uint64_t leaf = build(&lab, *compiler);
        split(&lab);

        lab_offer(&lab, "bare");
        expect_links(&lab, "debug", WORKER_NO_CANDIDATE, "", "");
        lab_expect(&lab, leaf, "", "");

        lab_offer(&lab, "bare, other");
        expect_links(&lab, "debug", WORKER_NO_CANDIDATE, "", "");
        lab_expect(&lab, leaf, "", OTHER_BUILD);

        lab_offer(&lab, "bare, text other bare debug debug");
        expect_links(&lab, "debug", 3, "", "");
        expect_all_probes(&lab);
        lab_expect(&lab, lab_address(&lab, "full", "_start"), "_start", "");
    }
}

Test(debug_file, may_come_from_elfutils_or_be_compressed) {
    _cleanup_(lab_stop) Lab lab = lab_start();

    build(&lab, "gcc");
    lab_run(&lab,
            "eu-strip -f debug -o bare full; objcopy --only-keep-debug --compress-debug-sections full small");
    lab_offer(&lab, "bare, debug");
    expect_all_probes(&lab);
    lab_offer(&lab, "bare, small");
    expect_all_probes(&lab);
}

Test(debug_file, truncated_before_or_during_use_gives_a_note_and_no_names) {
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc");

    split(&lab);
    lab_offer(&lab, "bare, debug");
    lab_expect(&lab, leaf, LEAF, "");

    lab_run(&lab, "truncate -s 2000 debug");
    lab_expect(&lab, leaf, "", "a truncated or corrupt debug file was ignored");
    lab_offer(&lab, "bare, debug");
    lab_expect(&lab, leaf, "", "a truncated or corrupt debug file was ignored");
}

Test(debug_file, dwz_file_counts_only_with_the_right_build_id) {
    _cleanup_(lab_stop) Lab lab = lab_start();

    build(&lab, "gcc -Dleaf=lief" MANY_TYPES);
    lab_run(&lab, "cp full twin; dwz -m other full twin");
    uint64_t leaf = build(&lab, "gcc" MANY_TYPES);
    lab_run(&lab, "cp full twin; dwz -m shared -M /dwz/shared full twin");
    split(&lab);

    lab_offer(&lab, "bare, debug");
    expect_links(&lab, "debug", 0, "/dwz/shared",
                 lab_run(&lab, "readelf -n shared | awk '/ID:/ {printf $3}'"));
    lab_expect(&lab, leaf, "outer", "its dwz file was not found" NO_LINES);
    lab_offer(&lab, "bare, debug, other");
    lab_expect(&lab, leaf, "outer", "its dwz file was not found" NO_LINES);

    lab_offer(&lab, "bare, debug, other shared");
    expect_all_probes(&lab);
    lab_offer(&lab, "full, shared");
    expect_all_probes(&lab);
}

Test(mini_debug, names_functions_unless_it_is_corrupt_or_endless) {
    static const char *const bad[] = {"xz <mini | head -c 200", "echo text | xz", "head -c 1000 mini | xz",
                                      "cat mini /dev/zero | head -c 129M | xz -0"};
    _cleanup_(lab_stop) Lab lab = lab_start();
    uint64_t leaf = build(&lab, "gcc");

    split(&lab);
    lab_run(
        &lab,
        "objcopy -S -K outer debug mini; xz -k mini; objcopy --add-section .gnu_debugdata=mini.xz bare out");
    lab_offer(&lab, "out");
    lab_expect(&lab, leaf, "outer", "");

    ARRAY_FOREACH(command, bad) {
        lab_run(&lab, "%s >mini.xz; rm out; objcopy --add-section .gnu_debugdata=mini.xz bare out", *command);
        lab_offer(&lab, "out");
        lab_expect(&lab, leaf, "", "the MiniDebugInfo is corrupt");
    }
}

static void expect_functions(Lab *lab, const char *probe, const char *functions) {
    const char *found = lab_describe(lab, lab_address(lab, "full", probe), false);

    cr_expect(streq(found, functions) && !*lab->note, "offer %ju: \"%s\" (%s), not \"%s\"",
              (uintmax_t)lab->key, found, lab->note, functions);
}

Test(languages, inlined_cxx_functions_are_fully_qualified) {
    static const struct {
        const char *compiler, *afterwards, *files;
    } builds[] = {
        {"g++", "", "full"},
        {"g++ -flto", "", "full"},
        {"g++ -gdwarf-4 -fdebug-types-section", "", "full"},
        {"g++" MANY_TYPES, "cp full twin; dwz -m shared full twin; grep -q gnu_debugaltlink full",
         "full, shared"},
        {"clang++", "", "full"},
    };
    _cleanup_(lab_stop) Lab lab = lab_start();

    ARRAY_FOREACH(item, builds) {
        lab_run(&lab, "%s -O2 -g $SOURCES/qualified.cc -o full; %s", item->compiler, item->afterwards);
        lab_offer(&lab, item->files);
        expect_functions(&lab, "probe_member", "shop::sell > shop::Cart<int>::add");
        expect_functions(&lab, "probe_anonymous",
                         "shop::sell > shop::(anonymous namespace)::Till::Drawer::open");
        expect_functions(&lab, "probe_static", "shop::sell(int, char const*)::Clerk::nod > shop::count");
    }
}

Test(languages, rust_is_demangled_without_the_hash_in_both_manglings) {
    if (access("/usr/bin/rustc", X_OK) < 0)
        cr_skip_test("rustc is not installed.");

    _cleanup_(lab_stop) Lab lab = lab_start();

    lab_run(&lab, "/usr/bin/rustc -D warnings -O -g -C prefer-dynamic $SOURCES/shop.rs -o full");
    lab_offer(&lab, "full");
    expect_functions(&lab, "probe_method", "shop::till::sell > shop::till::Drawer::open");

    lab_run(&lab, "/usr/bin/rustc -D warnings -O -g -C prefer-dynamic -C symbol-mangling-version=v0 "
                  "$SOURCES/shop.rs -o full");
    lab_offer(&lab, "full");
    expect_functions(&lab, "probe_method", "shop::till::sell::<u8> > <shop::till::Drawer>::open");
}

Test(vdso, function_is_named_after_the_only_export_that_jumps_to_it) {
    _cleanup_(lab_stop) Lab lab = lab_start();

    lab_run(&lab, "for name in linux-vdso.so.1 other.so; do"
                  " gcc -O2 -fno-ipa-icf -shared -nostdlib -Wl,-soname,$name $SOURCES/vdso.c -o full; strip "
                  "full -o $name;"
                  "done");
    uint64_t body = lab_address(&lab, "full", "body");
    uint64_t size = strtoull(lab_run(&lab, "nm -S full | awk '/ body$/ {print $2}'"), NULL, 16);

    lab_offer(&lab, "linux-vdso.so.1");
    lab_expect(&lab, body, "get_time", "");
    lab_expect(&lab, body + size - 1, "get_time", "");
    cr_expect_str_neq(lab_describe(&lab, body + size, false), "get_time");
    lab_expect(&lab, lab_address(&lab, "full", "shared_body"), "", "");

    lab_offer(&lab, "other.so");
    lab_expect(&lab, body, "", "");
}
