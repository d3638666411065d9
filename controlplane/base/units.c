#include "controlplane/base/units.h"

#include "controlplane/base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
    const char *spellings; /* each between two bars */
    double factor;
};

static const struct unit size_units[] = {
    {"||b|", 1},
    {"|k|ki|kib|", 0x1p10},
    {"|m|mi|mib|", 0x1p20},
    {"|g|gi|gib|", 0x1p30},
    {"|t|ti|tib|", 0x1p40},
    {"|kb|", 1e3},
    {"|mb|", 1e6},
    {"|gb|", 1e9},
    {"|tb|", 1e12},
    {0},
};

static const struct unit time_units[] = {
    {"|ms|", 1e3},
    {"||s|sec|secs|second|seconds|", 1e6},
    {"|m|min|mins|minute|minutes|", 60e6},
    {"|h|hr|hrs|hour|hours|", 3600e6},
    {"|d|day|days|", 86400e6},
    {"|w|week|weeks|", 7 * 86400e6},
    {0},
};

/* What comes before "bit" or "B" in a rate. */
static const struct unit rate_prefixes[] = {
    {"||", 1},        {"|k|", 1e3},     {"|m|", 1e6},     {"|g|", 1e9}, {"|t|", 1e12},
    {"|ki|", 0x1p10}, {"|mi|", 0x1p20}, {"|gi|", 0x1p30}, {0},
};

/* In bytes a second; far above any link, and far from overflowing a sum. */
static const double rate_max = 1e13;

/* Leaves room to add a clock's reading. */
static const double amount_max = 0x1p62;

/* Reads a number and its unit, and moves `*text` past them. Negative if they are none. */
static long double read_term(const char **text, const struct unit *units)
{
    const char *start = *text + strspn(*text, " ");
    g_autofree char *digits = g_strndup(start, strspn(start, G_CSET_DIGITS "."));
    char *end;
    double number = g_ascii_strtod(digits, &end);

    if (end == digits || *end)
        return -1;

    const char *name = start + strlen(digits);
    name += strspn(name, " ");
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z);
    g_autofree char *lower = g_ascii_strdown(name, (gssize)length);
    g_autofree char *spelling = g_strconcat("|", lower, "|", NULL);

    *text = name + length + strspn(name + length, " ");
    for (; units->spellings; units++)
        if (strstr(units->spellings, spelling))
            return (long double)number * units->factor;
    return -1;
}

bool units_parse_size(const char *text, uint64_t *bytes, GError **error)
{
    const char *rest = text;
    double amount = (double)read_term(&rest, size_units);

    if (amount < 0 || *rest || amount > amount_max)
        return error_set(error, "\"%.80s\" is not a size; write one such as 512M or 4G", text);
    *bytes = (uint64_t)(amount + 0.5);
    return true;
}

/* "1h30" could mean minutes or seconds, so of several terms each needs its unit. */
static bool has_units(const char *start, const char *end)
{
    while (end > start && end[-1] == ' ')
        end--;
    return end > start && g_ascii_isalpha(end[-1]);
}

bool units_parse_time(const char *text, uint64_t *microseconds, GError **error)
{
    const char *rest = text;
    long double total = 0; /* a double holds the microseconds of only 285 years */

    do {
        const char *start = rest;
        long double amount = read_term(&rest, time_units);
        bool alone = start == text && !*rest;

        total += amount;
        if (amount < 0 || total > amount_max || !(alone || has_units(start, rest)))
            return error_set(error, "\"%.80s\" is not a time; write one such as 30s, 5m or 1h30m",
                             text);
    } while (*rest);
    *microseconds = (uint64_t)(total + 0.5);
    return true;
}

bool units_parse_rate(const char *text, uint64_t *rate, GError **error)
{
    static const char pattern[] = "^(.*?)(?:(?<bits>(?i:bits?(?:/s|/sec|ps)?)|bps|(?<=[KMGT])b/s)"
                                  "|(?i:bytes?(?:/s|/sec)?)|B(?:/s|/sec|ps)?) *\\z";
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    bool has_unit = g_regex_match(regex, text, 0, &match);
    g_autofree char *number = has_unit ? g_match_info_fetch(match, 1) : g_strdup("");
    g_autofree char *bits = has_unit ? g_match_info_fetch_named(match, "bits") : NULL;
    const char *rest = number;
    double amount = (double)read_term(&rest, rate_prefixes) / (bits && *bits ? 8 : 1);

    if (amount < 0 || *rest || amount > rate_max)
        return error_set(error,
                         "\"%.80s\" is not a rate; write one in bits, such as 200Mbit, or in "
                         "bytes, such as 25MB/s",
                         text);
    *rate = (uint64_t)(amount + 0.5);
    return true;
}

struct units_text units_rate(double bits)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    struct units_text result;
    size_t power = 0;

    for (; bits >= 999.95 && power + 1 < G_N_ELEMENTS(prefixes); power++)
        bits /= 1000;
    g_snprintf(result.text, sizeof result.text, "%.4g %sbit/s", bits, prefixes[power]);
    return result;
}

struct units_text units_size(double bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct units_text result;
    size_t power = 0;

    for (; bytes >= 1023.95 && power + 1 < G_N_ELEMENTS(names); power++)
        bytes /= 1024;
    g_snprintf(result.text, sizeof result.text, "%.*f %s", power > 0, bytes, names[power]);
    return result;
}

struct units_text units_time(double seconds)
{
    unsigned whole = (unsigned)CLAMP(seconds, 0, G_MAXUINT);
    struct units_text result;
    size_t room = sizeof result.text;
    double steps = seconds < 1 ? 1000 : 10;

    if (seconds < 60)
        g_snprintf(result.text, room, "%gs", (int)(seconds * steps + 1e-6) / steps);
    else if (whole < 3600)
        g_snprintf(result.text, room, "%um %us", whole / 60, whole % 60);
    else if (whole < 86400)
        g_snprintf(result.text, room, "%uh %um", whole / 3600, whole / 60 % 60);
    else
        g_snprintf(result.text, room, "%ud %uh", whole / 86400, whole / 3600 % 24);
    return result;
}

struct units_text units_exact_time(uint64_t seconds)
{
    static const struct {
        unsigned seconds;
        char letter;
    } steps[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct units_text result = {"0s"};
    size_t length = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        if (seconds >= steps[i].seconds)
            length += g_snprintf(result.text + length, sizeof result.text - length, "%" PRIu64 "%c",
                                 seconds / steps[i].seconds, steps[i].letter);
        seconds %= steps[i].seconds;
    }
    return result;
}

struct units_text units_exact_size(uint64_t bytes)
{
    static const char *const letters[] = {"", "K", "M", "G", "T"};
    struct units_text result;
    size_t power = 0;

    for (; bytes != 0 && bytes % 1024 == 0 && power + 1 < G_N_ELEMENTS(letters); power++)
        bytes /= 1024;
    g_snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", bytes, letters[power]);
    return result;
}
