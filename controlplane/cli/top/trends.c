#include "controlplane/cli/top/trends.h"

#include "controlplane/cli/fields.h"

struct trend {
    double counter;
    uint64_t round; /* in which it was last noted */
    size_t count;
    float rates[TREND_LENGTH];
};

struct trends {
    GHashTable *by_name;
    uint64_t round;
    double uptime;
    double interval; /* 0 if this round's counters do not follow from the last's */
    char *members;   /* that answered, and so are in the sums */
};

struct trends *trends_new(void)
{
    struct trends *trends = g_new0(struct trends, 1);

    trends->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return trends;
}

void trends_free(struct trends *trends)
{
    g_hash_table_unref(trends->by_name);
    g_free(trends->members);
    g_free(trends);
}

static gboolean is_gone(void *name, void *trend, void *trends)
{
    (void)name;
    return ((struct trend *)trend)->round != ((struct trends *)trends)->round;
}

static char *members_that_answered(const json_t *status)
{
    GString *ids = g_string_new(NULL);
    const json_t *member;

    for (size_t i = 0; (member = element_of(status, "members", i)); i++)
        if (!has_text(member, "state", "silent"))
            g_string_append(ids, text_of(member, "id"));
    return g_string_free(ids, FALSE);
}

void trends_advance(struct trends *trends, const json_t *status)
{
    char *members = members_that_answered(status);
    double uptime = number_of(status, "uptime_seconds");

    g_hash_table_foreach_remove(trends->by_name, is_gone, trends);
    trends->round++;
    trends->interval =
        g_strcmp0(members, trends->members) == 0 ? MAX(uptime - trends->uptime, 0) : 0;
    trends->uptime = uptime;
    g_free(trends->members);
    trends->members = members;
}

const struct trend *trends_note(struct trends *trends, double counter, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct trend *trend = g_hash_table_lookup(trends->by_name, name);
    if (!trend) {
        trend = g_new0(struct trend, 1);
        g_hash_table_insert(trends->by_name, g_steal_pointer(&name), trend);
    } else if (trends->interval > 0) {
        /* A counter begins again when its store opens anew. */
        double rise = MAX(counter - trend->counter, 0);

        trend->rates[trend->count++ % TREND_LENGTH] = (float)(rise / trends->interval);
    }
    trend->counter = counter;
    trend->round = trends->round;
    return trend;
}

size_t trend_length(const struct trend *trend)
{
    return MIN(trend->count, TREND_LENGTH);
}

double trend_rate_at(const struct trend *trend, size_t age)
{
    return trend->rates[(trend->count - 1 - age) % TREND_LENGTH];
}

double trend_mean(const struct trend *trend, size_t count)
{
    size_t taken = MIN(count, trend_length(trend));
    double sum = 0;

    for (size_t age = 0; age < taken; age++)
        sum += trend_rate_at(trend, age);
    return sum / (double)MAX(taken, 1);
}
