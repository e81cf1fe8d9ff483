#include "daemon/config/spelling.h"

#include <ctype.h>

#define WORD_MAX 32

/* Levenshtein's distance, blind to letter case. `word` is shorter than WORD_MAX. */
static size_t edit_distance(const char *typed, const char *word)
{
    size_t row[WORD_MAX];
    size_t length = strlen(word);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)*typed) != word[j - 1]);

            diagonal = row[j];
            row[j] = min_u64(replaced, min_u64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void guess_offer(struct guess *guess, const char *word)
{
    size_t distance = edit_distance(guess->typed, word);
    bool is_part = strlen(guess->typed) >= 4 && strcasestr(word, guess->typed);
    bool is_close = distance <= (strlen(word) + 1) / 3 || is_part || strcasestr(guess->typed, word);

    if (is_close && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}
