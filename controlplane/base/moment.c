#include "controlplane/base/moment.h"

#include "controlplane/base/error.h"
#include "controlplane/base/units.h"

#include <string.h>
#include <time.h>

enum {
    DAY = 86400
};

static const int64_t end_of_year_9999 = 253402300799;

/* For text in lower case. */
static const char calendar_pattern[] =
    "^(?: (?<year>\\d{4}) (?<dash>-?) (?<month>\\d\\d) \\k<dash> (?<day>\\d\\d)"
    "   | (?<word>today|yesterday) )"
    " (?: (?:t|[ ]+) (?<hour>\\d\\d|\\d(?=:)) :? (?<minute>\\d\\d)"
    "     (?: :? (?<second>\\d\\d) (?:[.,]\\d+)? )? [ ]*"
    "     (?<zone> z | utc | gmt"
    "       | (?<sign>[+-]) (?<hours>[01]\\d|2[0-3]) (?: :? (?<minutes>[0-5]\\d) )? )? )?$";

static char first_of(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);

    if (!text)
        return '\0';
    return text[0];
}

/* 0 for a part that was left out. */
static int number_in(const GMatchInfo *match, const char *name)
{
    g_autofree char *digits = g_match_info_fetch_named(match, name);

    return digits ? (int)g_ascii_strtoll(digits, NULL, 10) : 0;
}

static int64_t local_offset(int64_t moment)
{
    struct tm local;

    return localtime_r(&(time_t){moment}, &local) ? local.tm_gmtoff : 0;
}

static int64_t zone_offset(const GMatchInfo *match)
{
    int offset = number_in(match, "hours") * 3600 + number_in(match, "minutes") * 60;

    return first_of(match, "sign") == '-' ? -offset : offset;
}

/* `wall` is what the clock shows, read as if it were UTC. */
static bool from_local(const char *text, int64_t wall, int64_t *moment, GError **error)
{
    int64_t before = wall - local_offset(wall - DAY);
    int64_t after = wall - local_offset(wall + DAY);
    bool fits_before = before + local_offset(before) == wall;
    bool fits_after = after + local_offset(after) == wall;

    if (!fits_before && !fits_after)
        return error_set(
            error, "the clocks skipped \"%.80s\"; give a time with a zone, such as 08:00+01:00",
            text);
    if (fits_before && fits_after && before != after)
        return error_set(error, "the clocks showed \"%.80s\" twice; write '%s' or '%s'", text,
                         moment_format(before).text, moment_format(after).text);
    *moment = fits_before ? before : after;
    return true;
}

/* The start of the day that is named, as if in UTC. NULL if there is none such. */
static GDateTime *day_in(const GMatchInfo *match, int64_t now)
{
    char word = first_of(match, "word");

    if (!word)
        return g_date_time_new_utc(number_in(match, "year"), number_in(match, "month"),
                                   number_in(match, "day"), 0, 0, 0);

    int64_t wall = now + (first_of(match, "zone") ? zone_offset(match) : local_offset(now));
    return g_date_time_new_from_unix_utc(wall - wall % DAY - (word == 'y' ? DAY : 0));
}

static bool from_calendar(const char *text, const GMatchInfo *match, int64_t now, int64_t *moment,
                          GError **error)
{
    g_autoptr(GDateTime) day = day_in(match, now);
    int64_t hour = number_in(match, "hour");
    int64_t minute = number_in(match, "minute");
    int64_t second = number_in(match, "second");

    if (!day || hour > 23 || minute > 59 || second > 59)
        return error_set(error, "there is no \"%.80s\"; write YEAR-MONTH-DAY HOUR:MINUTE", text);

    int64_t wall = g_date_time_to_unix(day) + hour * 3600 + minute * 60 + second;
    if (!first_of(match, "zone"))
        return from_local(text, wall, moment, error);
    *moment = wall - zone_offset(match);
    return true;
}

static bool from_epoch(const char *words, int64_t *moment)
{
    return g_regex_match_simple("^@\\d+(\\.\\d+)?$", words, G_REGEX_RAW, 0) &&
           (*moment = g_ascii_strtoll(words + 1, NULL, 10)) <= end_of_year_9999;
}

static bool from_age(const char *words, int64_t now, int64_t *moment)
{
    g_autofree char *age = g_strdup(words);
    uint64_t microseconds = 0;

    if (g_str_has_suffix(age, " ago"))
        age[strlen(age) - strlen(" ago")] = '\0';
    if (strcmp(words, "yesterday") == 0)
        microseconds = (uint64_t)DAY * G_USEC_PER_SEC;
    else if (strcmp(words, "now") != 0 &&
             !(strpbrk(age, G_CSET_a_2_z) && units_parse_time(age, &microseconds, NULL)))
        return false;
    *moment = now - (int64_t)(microseconds / G_USEC_PER_SEC);
    return true;
}

static bool read_moment(const char *text, int64_t now, int64_t *moment, GError **error)
{
    g_autofree char *words = g_strstrip(g_ascii_strdown(text, -1));
    g_autoptr(GRegex) calendar =
        g_regex_new(calendar_pattern, G_REGEX_EXTENDED | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (*words && !words[strspn(words, G_CSET_DIGITS ".")])
        return error_set(error,
                         "\"%.80s\" could mean several moments; write a date as 2027-01-02, "
                         "seconds since 1970 with @ in front, or an age with its unit",
                         text);
    if (from_epoch(words, moment) || from_age(words, now, moment))
        return true;
    if (strcmp(words, "today") != 0 && g_regex_match(calendar, words, 0, &match))
        return from_calendar(text, match, now, moment, error);
    return error_set(error,
                     "\"%.80s\" is not a moment; write one such as '2027-01-02 08:00', "
                     "2027-01-02T08:00:00Z, '2h ago' or yesterday",
                     text);
}

bool moment_parse(const char *text, int64_t now, int64_t *moment, GError **error)
{
    tzset();
    if (!read_moment(text, now, moment, error))
        return false;
    return *moment >= 0 || error_set(error, "\"%.80s\" is before 1970; give a later moment", text);
}

struct moment_text moment_format(int64_t moment)
{
    struct moment_text result = {"?"};
    struct tm local;

    tzset();
    if (localtime_r(&(time_t){moment}, &local))
        strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M:%S %z", &local);
    return result;
}
