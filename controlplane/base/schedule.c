#include "controlplane/base/schedule.h"

#include "controlplane/base/error.h"
#include "controlplane/base/units.h"

#include <string.h>
#include <time.h>

enum {
    WEEK_DAYS = 7,
    EVERY_DAY = (1 << WEEK_DAYS) - 1,
    DAY_MINUTES = 24 * 60,
    /* 100 kbit/s. Below it, single packets are too large a share of a few seconds. */
    RATE_MIN = 12500,
};

#define EXAMPLE "'Mon-Fri 08:00-18:00=200Mbit'"

/* Three letters or more of its name; -1 for anything else. */
static int day_named(const char *word)
{
    static const char *const names[WEEK_DAYS] = {"sunday",   "monday", "tuesday", "wednesday",
                                                 "thursday", "friday", "saturday"};

    for (int day = 0; strlen(word) >= 3 && day < WEEK_DAYS; day++)
        if (g_ascii_strncasecmp(word, names[day], strlen(word)) == 0)
            return day;
    return -1;
}

/* "Wed", or "Fri-Mon". None if it is neither. */
static unsigned days_named(const char *text)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    int day = ends[0] ? day_named(g_strstrip(ends[0])) : -1;
    int last = day >= 0 && ends[1] ? day_named(g_strstrip(ends[1])) : day;

    if (last < 0)
        return 0;

    unsigned days = 1U << last;
    for (; day != last; day = (day + 1) % WEEK_DAYS)
        days |= 1U << day;
    return days;
}

/* Reads "8" or "08:30" as minutes, and moves `*text` past it. -1 if it is no time of day. */
static int read_clock(const char **text)
{
    const char *at = *text + strspn(*text, " ");
    size_t digits = strspn(at, G_CSET_DIGITS);

    if (digits < 1 || digits > 2)
        return -1;

    int minutes = 60 * (int)g_ascii_strtoull(at, NULL, 10);
    at += digits;
    if (*at == ':' && strspn(at + 1, G_CSET_DIGITS) == 2 && at[1] < '6') {
        minutes += (int)g_ascii_strtoull(at + 1, NULL, 10);
        at += strlen(":00");
    }
    *text = at + strspn(at, " ");
    return minutes <= DAY_MINUTES ? minutes : -1;
}

static bool parse_span(const char *text, struct schedule_rule *rule, GError **error)
{
    const char *rest = text;
    int start = read_clock(&rest);
    int end = -1;

    if (*rest == '-') {
        rest++;
        end = read_clock(&rest);
    }
    if (start < 0 || start == DAY_MINUTES || end < 0 || *rest)
        return error_set(error, "\"%.80s\" is not a span of the day; write one such as 08:00-18:00",
                         text);
    if (start == end)
        return error_set(error, "\"%.80s\" ends when it begins; for whole days, name only the days",
                         text);
    rule->start = start;
    rule->length = end > start ? end - start : end + DAY_MINUTES - start;
    return true;
}

static bool parse_rate(char *text, uint64_t *rate, GError **error)
{
    *rate = 0;
    if (g_ascii_strcasecmp(g_strstrip(text), "none") == 0)
        return true;
    if (strcmp(text, "0") != 0 && !units_parse_rate(text, rate, error))
        return false;
    return *rate >= RATE_MIN ||
           error_set(error,
                     "\"%.80s\" is below the least limit, 100kbit; write none for no limit, or "
                     "pause a task to stop it",
                     text);
}

/* `days` are those that were listed before it, with commas. */
static bool parse_rule(char *when, char *rate, unsigned days, struct schedule_rule *rule,
                       GError **error)
{
    const char *span = when + strcspn(when, G_CSET_DIGITS);
    g_autofree char *day_text = g_strndup(when, (size_t)(span - when));
    unsigned named = days_named(g_strstrip(day_text));

    if (*day_text && !named)
        return error_set(error, "\"%.80s\" is not a day; write days such as Mon-Fri or Sat,Sun",
                         day_text);
    if (!named && (days || !*span))
        return error_set(error, "a rule lacks a day before its time or =; write one as " EXAMPLE);
    *rule = (struct schedule_rule){named ? days | named : EVERY_DAY, .length = DAY_MINUTES};
    return (!*span || parse_span(span, rule, error)) && parse_rate(rate, &rule->rate, error);
}

struct reading {
    struct schedule *schedule;
    unsigned days; /* of a rule that the next item goes on with */
    bool has_default;
};

static bool refuse_rule_without_rate(GError **error)
{
    return error_set(error, "a rule lacks its =RATE; write one as " EXAMPLE);
}

static bool read_item(struct reading *reading, char *item, GError **error)
{
    struct schedule *schedule = reading->schedule;
    char *equals = strchr(item, '=');
    unsigned days = reading->days;

    if (equals) {
        if (schedule->rule_count == SCHEDULE_RULES_MAX)
            return error_set(error, "a limit may have at most %d rules", SCHEDULE_RULES_MAX);
        *equals = '\0';
        reading->days = 0;
        return parse_rule(item, equals + 1, days, &schedule->rules[schedule->rule_count++], error);
    }
    if (days_named(item)) {
        reading->days |= days_named(item);
        return true;
    }
    if (days || strchr(item, ':'))
        return refuse_rule_without_rate(error);
    if (!parse_rate(item, &schedule->default_rate, error))
        return false;
    if (reading->has_default)
        return error_set(error,
                         "only one rate can be without days or times; give those, as in " EXAMPLE);
    reading->has_default = true;
    return true;
}

bool schedule_parse(const char *text, struct schedule *schedule, GError **error)
{
    struct reading reading = {.schedule = schedule};

    *schedule = (struct schedule){0};
    if (!text)
        return true;
    if (!*text || strlen(text) > SCHEDULE_TEXT_MAX)
        return error_set(error,
                         "a limit has from 1 to %d bytes; write one such as 200Mbit, or none",
                         SCHEDULE_TEXT_MAX);

    g_auto(GStrv) items = g_strsplit_set(text, ",;", -1);

    for (GStrv item = items; *item; item++)
        if (!read_item(&reading, *item, error))
            return false;
    return !reading.days || refuse_rule_without_rate(error);
}

static bool covers(const struct schedule_rule *rule, const struct tm *local)
{
    int since_start = local->tm_hour * 60 + local->tm_min - rule->start;
    int day = local->tm_wday;

    if (since_start < 0) {
        since_start += DAY_MINUTES;
        day = (day + WEEK_DAYS - 1) % WEEK_DAYS;
    }
    return since_start < rule->length && (rule->days & 1U << day);
}

uint64_t schedule_rate_at(const struct schedule *schedule, int64_t moment)
{
    struct tm local;

    if (schedule->rule_count == 0 || !localtime_r(&(time_t){moment}, &local))
        return schedule->default_rate;
    for (unsigned i = 0; i < schedule->rule_count; i++)
        if (covers(&schedule->rules[i], &local))
            return schedule->rules[i].rate;
    return schedule->default_rate;
}

bool schedule_equal(const struct schedule *one, const struct schedule *other)
{
    bool equal = one->default_rate == other->default_rate && one->rule_count == other->rule_count;

    for (unsigned i = 0; equal && i < one->rule_count; i++) {
        const struct schedule_rule *a = &one->rules[i];
        const struct schedule_rule *b = &other->rules[i];

        equal = a->days == b->days && a->start == b->start && a->length == b->length &&
                a->rate == b->rate;
    }
    return equal;
}
