/* Makes a file of the source tree a `const char symbol[]` with a closing NUL. The compiler does not report
 * that file as a dependency. So pass it through meson's `embedded` generator, and include the empty header
 * NAME.embedded.h that it touches whenever the file changes. */
#pragma once

#define EMBED_TEXT(symbol, path)                                                                             \
    __asm__(".pushsection .rodata\n"                                                                         \
            ".global " #symbol "\n"                                                                          \
            ".type " #symbol ", %object\n" #symbol ":\n"                                                     \
            ".incbin \"" path "\"\n"                                                                         \
            ".byte 0\n"                                                                                      \
            ".size " #symbol ", . - " #symbol "\n"                                                           \
            ".popsection")
