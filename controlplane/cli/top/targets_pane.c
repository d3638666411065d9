#include "controlplane/cli/top/targets_pane.h"

#include "controlplane/cli/fields.h"
#include "controlplane/cli/progress.h"
#include "controlplane/cli/top/figures.h"

#include <math.h>

enum {
    FORECAST_READINGS = 15,
    TIME_WIDTH = sizeof "9m 59s" - 1,
    STATE_WIDTH = sizeof "unreachable" - 1,
};

static const struct pane_form FORM = {
    "target",
    "No tasks; `spate task add` makes one.",
    .appetite = 6,
    .columns = {{"TASK", COLUMN_NAME, 0, NEED_ALWAYS},
                {"TARGET", COLUMN_NAME, 0, NEED_ALWAYS},
                {"", COLUMN_REST, SPARKLINE_WIDTH_LEAST, NEED_LOW},
                {"RATE", COLUMN_FIGURE, RATE_WIDTH, NEED_HIGH},
                {"BACKLOG", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_HIGH},
                {"KEYS", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_EXTRA},
                {"LAG", COLUMN_FIGURE, TIME_WIDTH, NEED_LOW},
                {"LEFT", COLUMN_FIGURE, TIME_WIDTH, NEED_LOW},
                {"LIMITED BY", COLUMN_WORD, STATE_WIDTH, NEED_ALWAYS}},
};

static double work_of(const json_t *target, const char *keys, const char *bytes)
{
    return number_of(target, bytes) + KEY_WEIGHT * number_of(target, keys);
}

/* How fast the backlog is worked off. A recovery passes over blocks that it need not send. */
static double pace_of(const json_t *target, const char *name, struct trends *trends)
{
    const json_t *volume = volume_of(target);
    const struct trend *work =
        volume && !flag_of(volume, "consistent")
            ? trends_note(trends, number_of(volume, "checked_bytes"), "recovery %s", name)
            : trends_note(trends, work_of(target, "done_keys", "done_bytes"), "work %s", name);
    size_t readings = MIN(trend_length(work), FORECAST_READINGS);

    /* The rest before a burst says nothing of its pace. */
    while (readings > 0 && trend_rate_at(work, readings - 1) == 0)
        readings--;
    return trend_mean(work, readings);
}

static void add_backlog(struct row *row, const json_t *target)
{
    double keys = number_of(target, "pending_keys");
    double bytes = number_of(target, "pending_bytes");
    double lag = number_of(target, "lag_seconds");

    if (keys > 0 || bytes > 0)
        row_add(row, TONE_PLAIN, "%s", brief_size(bytes).text);
    else
        row_add_nothing(row);
    if (keys > 0)
        row_add(row, TONE_PLAIN, "%s", grouped(keys).text);
    else
        row_add_nothing(row);
    if (keys > 0 || bytes > 0 || lag > 0)
        row_add(row, TONE_PLAIN, "%s", units_time(lag).text);
    else
        row_add_nothing(row);
}

static void add_time_left(struct row *row, const json_t *target, double pace, bool is_scanning)
{
    double work = work_of(target, "pending_keys", "pending_bytes");

    if (has_text(target, "state", "syncing") && work > 0 && pace > 0)
        row_add(row, TONE_PLAIN, "%s%s", is_scanning ? ">" : "",
                units_time(ceil(work / pace)).text);
    else
        row_add_nothing(row);
}

static void add_cause(struct row *row, const json_t *target)
{
    const char *limited_by = text_of(target, "limited_by");

    if (is_dormant(target))
        row_add_state(row, "dormant");
    else if (flag_of(target, "unheld") && has_text(target, "state", "syncing"))
        row_add_state(row, "unheld");
    else if (*limited_by)
        row_add(row, TONE_ACTIVE, "%s", g_str_equal(limited_by, "limit") ? "--limit" : limited_by);
    else
        row_add_state(row, text_of(target, "state"));
}

static void explain(struct row *row, const json_t *task, const json_t *target)
{
    const json_t *parked = element_of(target, "parked_keys", 0);

    row_explain(row, "%s: %s to %s", text_of(task, "name"), text_of(task, "source"),
                text_of(target, "target"));
    row_explain(row, "%s", text_of(target, "reason"));
    if (parked && !has_text(target, "state", "blocked"))
        row_explain(row, "%s parked, such as %s (%s)",
                    count_of(number_of(target, "parked"), "key").text, key_of(parked, "key"),
                    text_of(parked, "reason"));
    if (volume_of(target))
        row_explain(row, "%s replica, %s", text_of(volume_of(target), "mode"),
                    flag_of(volume_of(target), "consistent") ? "consistent" : "not consistent");
    if (work_of(target, "pending_keys", "pending_bytes") > 0)
        row_explain(row, "%s pending", amount_of(target, "pending_keys", "pending_bytes").text);
    row_explain(row, "%s sent", amount_of(target, "done_keys", "done_bytes").text);
    row_explain_limit(row, task);
    if (flag_of(target, "compressing"))
        row_explain(row, "compressing");
    if (number_of(target, "conflicts") > 0)
        row_explain(row, "%s there", count_of(number_of(target, "conflicts"), "conflict").text);
}

static GHashTable *stores_being_scanned(const json_t *status)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    const json_t *store;

    for (size_t i = 0; (store = element_of(status, "stores", i)); i++)
        if (has_text(store, "state", "scanning"))
            g_hash_table_add(names, (char *)text_of(store, "name"));
    return names;
}

/* Returns its rate. */
static double add_target(struct row *row, const json_t *task, const json_t *target,
                         struct trends *trends, bool is_scanning)
{
    g_autofree char *name =
        g_strconcat(text_of(task, "name"), " ", text_of(target, "target"), NULL);
    const struct trend *bytes =
        trends_note(trends, number_of(target, "done_bytes"), "target %s", name);

    row->is_troubled = number_of(target, "parked") > 0;
    row_add(row, TONE_PLAIN, "%s", text_of(task, "name"));
    row_add(row, row->is_troubled ? TONE_WARNING : TONE_PLAIN, "%s", text_of(target, "target"));
    row_add_rate(row, bytes);
    add_backlog(row, target);
    add_time_left(row, target, pace_of(target, name, trends), is_scanning);
    add_cause(row, target);
    explain(row, task, target);
    return current_rate(bytes);
}

struct pane targets_pane(const json_t *status, struct trends *trends, double *total_rate)
{
    struct pane pane = pane_new(&FORM);
    g_autoptr(GHashTable) scanned = stores_being_scanned(status);
    const json_t *task;
    const json_t *target;

    for (size_t i = 0; (task = element_of(status, "tasks", i)); i++)
        for (size_t j = 0; (target = element_of(task, "targets", j)); j++)
            *total_rate += add_target(pane_add_row(&pane), task, target, trends,
                                      g_hash_table_contains(scanned, text_of(task, "source")));
    return pane;
}
