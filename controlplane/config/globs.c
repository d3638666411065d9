/*
 * A bit-parallel automaton (shift-and). Each pattern is a row of states, one bit each: a byte that
 * a state accepts moves its bit one place up, and a star keeps the bit where it is.
 */
#include "controlplane/config/globs.h"

#include <fnmatch.h>
#include <stdint.h>
#include <string.h>

enum {
    WORD_BITS = 64,
    BYTE_VALUES = 256,
};

/* The states of some whole patterns, or of a part of a long one. */
struct word {
    uint64_t start;
    uint64_t stays_in_name;
    uint64_t stays_anywhere;
    uint64_t optional; /* entering the state also enters the next */
    uint64_t ends_file;
    uint64_t ends_directory;
    uint64_t accepts[BYTE_VALUES];
};

struct globs {
    GArray *words;
    size_t state; /* the one being built */
};

static struct word *current_word(struct globs *globs)
{
    guint index = globs->state / WORD_BITS;

    if (index >= globs->words->len)
        g_array_set_size(globs->words, index + 1);
    return &g_array_index(globs->words, struct word, index);
}

static uint64_t current_bit(const struct globs *globs)
{
    return UINT64_C(1) << (globs->state % WORD_BITS);
}

static void add_byte(struct globs *globs, char byte)
{
    current_word(globs)->accepts[(unsigned char)byte] |= current_bit(globs);
    globs->state++;
}

/* `?` or a bracket. */
static void add_class(struct globs *globs, const char *text, size_t length)
{
    g_autofree char *class = g_strndup(text, length);

    for (int byte = 1; byte < BYTE_VALUES; byte++) {
        const char name[] = {(char)byte, '\0'};
        if (byte != '/' && fnmatch(class, name, 0) == 0)
            current_word(globs)->accepts[byte] |= current_bit(globs);
    }
    globs->state++;
}

/* Any number of whole directories, or none. */
static void add_any_directories(struct globs *globs)
{
    current_word(globs)->stays_anywhere |= current_bit(globs);
    current_word(globs)->optional |= current_bit(globs);
    add_byte(globs, '/');
}

/* Adds what `text` starts with, and returns its length. */
static size_t add_token(struct globs *globs, const char *text)
{
    size_t length = 1;

    if (*text == '*') {
        struct word *word = current_word(globs);
        length = strspn(text, "*");
        *(length > 1 ? &word->stays_anywhere : &word->stays_in_name) |= current_bit(globs);
    } else if (*text == '?' || *text == '[') {
        length = *text == '[' ? pattern_bracket_length(text) : 1;
        add_class(globs, text, length);
    } else {
        length = *text == '\\' ? 2 : 1;
        add_byte(globs, text[length - 1]);
    }
    return length;
}

/* Passes over parts that are only `**`, unless they are the last. */
static const char *skip_any_directories(const char *text)
{
    for (size_t stars; (stars = strspn(text, "*")) > 1 && text[stars] == '/';)
        text += stars + 1;
    return text;
}

static void add_pattern(struct globs *globs, const struct pattern *pattern)
{
    const char *text = skip_any_directories(pattern->body);

    current_word(globs)->start |= current_bit(globs);
    if (!pattern->anchored || text != pattern->body) {
        add_any_directories(globs);
        current_word(globs)->start |= current_bit(globs);
    }
    while (*text) {
        bool ends_part = *text == '/';

        text += add_token(globs, text);
        if (ends_part && skip_any_directories(text) != text) {
            text = skip_any_directories(text);
            add_any_directories(globs);
        }
    }
    current_word(globs)->ends_directory |= current_bit(globs);
    if (!pattern->only_directories)
        current_word(globs)->ends_file |= current_bit(globs);
    globs->state++;
}

struct globs *globs_new(const struct pattern *patterns, size_t count)
{
    struct globs *globs = g_new0(struct globs, 1);

    globs->words = g_array_new(FALSE, TRUE, sizeof(struct word));
    for (size_t i = 0; i < count; i++)
        add_pattern(globs, &patterns[i]);
    return globs;
}

void globs_free(struct globs *globs)
{
    if (!globs)
        return;
    g_array_unref(globs->words);
    g_free(globs);
}

/* Feeds one byte to all states. Returns whether any is still alive. */
static bool step(const struct word *words, uint64_t *states, size_t count, unsigned char byte)
{
    uint64_t in_name = byte == '/' ? 0 : UINT64_MAX;
    uint64_t moved_carry = 0;
    uint64_t skipped_carry = 0;
    uint64_t alive = 0;

    for (size_t i = 0; i < count; i++) {
        const struct word *word = &words[i];
        uint64_t accepted = states[i] & word->accepts[byte];
        uint64_t moved = accepted << 1 | moved_carry;
        uint64_t skipped = moved & word->optional;
        uint64_t stayed = states[i] & (word->stays_anywhere | (word->stays_in_name & in_name));

        states[i] = moved | skipped << 1 | skipped_carry | stayed;
        moved_carry = accepted >> (WORD_BITS - 1);
        skipped_carry = skipped >> (WORD_BITS - 1);
        alive |= states[i];
    }
    return alive != 0;
}

static bool any_ends(const struct word *words, const uint64_t *states, size_t count,
                     bool is_directory)
{
    for (size_t i = 0; i < count; i++)
        if (states[i] & (is_directory ? words[i].ends_directory : words[i].ends_file))
            return true;
    return false;
}

enum glob_match globs_match(const struct globs *globs, const char *key, bool is_directory)
{
    const struct word *words = &g_array_index(globs->words, struct word, 0);
    size_t count = globs->words->len;
    /* The limit on a task's patterns keeps this to some kilobytes. */
    uint64_t *states = g_newa(uint64_t, count);

    for (size_t i = 0; i < count; i++)
        states[i] = words[i].start;
    for (; *key; key++) {
        if (*key == '/' && any_ends(words, states, count, true))
            return GLOB_MATCHES;
        if (!step(words, states, count, (unsigned char)*key))
            return GLOB_MISSES;
    }
    if (any_ends(words, states, count, is_directory))
        return GLOB_MATCHES;
    return is_directory && step(words, states, count, '/') ? GLOB_MAY_MATCH_BENEATH : GLOB_MISSES;
}
