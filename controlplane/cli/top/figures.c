#include "controlplane/cli/top/figures.h"

#include "controlplane/cli/fields.h"

enum {
    RATE_READINGS = 3,
    /* Keep-alives and a trickle are not drawn as a full link. */
    BYTES_SCALE_LEAST = 64 * 1024,
};

struct units_text brief_size(double bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct units_text result;
    size_t power = 0;

    for (; bytes >= 999.5 && power + 1 < G_N_ELEMENTS(names); power++)
        bytes /= 1024;
    g_snprintf(result.text, sizeof result.text, "%.*f %s", power > 0 && bytes < 9.95, bytes,
               names[power]);
    return result;
}

double current_rate(const struct trend *trend)
{
    return trend_mean(trend, RATE_READINGS);
}

enum tone tone_of_state(const char *state)
{
    static const struct {
        enum tone tone;
        const char *states[5];
    } tones[] = {
        {TONE_GOOD, {"in-sync", "up", "ready", "working"}},
        {TONE_ACTIVE, {"syncing", "scanning", "opening"}},
        {TONE_WARNING, {"paused", "unheld"}},
        {TONE_FAINT, {"dormant"}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(tones); i++)
        if (g_strv_contains(tones[i].states, state))
            return tones[i].tone;
    return TONE_BAD;
}

void row_add_nothing(struct row *row)
{
    row_add(row, TONE_FAINT, "-");
}

void row_add_rate(struct row *row, const struct trend *trend)
{
    double rate = current_rate(trend);

    row_add_sparkline(row, trend, BYTES_SCALE_LEAST);
    if (rate > 0)
        row_add(row, TONE_PLAIN, "%s/s", brief_size(rate).text);
    else
        row_add_nothing(row);
}

void row_add_state(struct row *row, const char *state)
{
    row_add(row, tone_of_state(state), "%s", state);
    row->is_troubled |= tone_of_state(state) == TONE_BAD;
}

void row_explain_limit(struct row *row, const json_t *task_or_peer)
{
    double bits = number_of(task_or_peer, "limit_bits_per_second");

    if (bits > 0)
        row_explain(row, "limit %s", units_rate(bits).text);
}
