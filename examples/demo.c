/* What `./do demo` profiles: two seconds of counting words, built without frame pointers. The time goes to
 * its own code, to libc and back through a qsort() callback, and to the kernel. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#define CPU_SECONDS 2
#define N_WORDS 50000
#define WORD_BYTES 32

/* Keeps a function's frame and name in the profile. */
#ifdef __clang__
#define VISIBLE __attribute__((noinline))
#else
#define VISIBLE __attribute__((noipa))
#endif

typedef struct Word {
    char text[WORD_BYTES];
} Word;

static VISIBLE int read_noise(Word *words) {
    size_t size = N_WORDS * sizeof(Word);

    return getrandom(words, size, 0) == (ssize_t)size ? 0 : -1;
}

static VISIBLE void spell_words(Word *words) {
    for (Word *word = words; word < words + N_WORDS; word++) {
        size_t length = 1 + (unsigned char)word->text[WORD_BYTES - 1] % (WORD_BYTES - 1);
        for (size_t i = 0; i < length; i++)
            word->text[i] = (char)('a' + (unsigned char)word->text[i] % 26);
        word->text[length] = '\0';
    }
}

static VISIBLE int compare_words(const void *a, const void *b) {
    return strcmp(((const Word *)a)->text, ((const Word *)b)->text);
}

static VISIBLE size_t count_distinct(Word *words) {
    size_t n = 1;

    qsort(words, N_WORDS, sizeof(Word), compare_words);
    for (size_t i = 1; i < N_WORDS; i++)
        n += compare_words(&words[i - 1], &words[i]) != 0;
    return n;
}

int main(void) {
    static Word words[N_WORDS];
    size_t n_rounds = 0, n_distinct = 0;

    do {
        if (read_noise(words) < 0) {
            perror("demo: getrandom");
            return EXIT_FAILURE;
        }
        spell_words(words);
        n_distinct += count_distinct(words);
        n_rounds++;
    } while (clock() < CPU_SECONDS * CLOCKS_PER_SEC);

    fprintf(stderr, "demo: of %d random words, %zu are distinct on average\n", N_WORDS,
            n_distinct / n_rounds);
    return EXIT_SUCCESS;
}
