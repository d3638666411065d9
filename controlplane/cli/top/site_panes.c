#include "controlplane/cli/top/site_panes.h"

#include "controlplane/cli/fields.h"
#include "controlplane/cli/top/figures.h"

enum {
    TEXT_WIDTH_LEAST = 16,
    DAY_SECONDS = 24 * 60 * 60,
};

static const struct pane_form LINKS = {
    "link",
    .appetite = 1,
    .columns = {{"LINK", COLUMN_NAME, 0, NEED_ALWAYS},
                {"STATE", COLUMN_WORD, 0, NEED_ALWAYS},
                {"RTT", COLUMN_FIGURE, sizeof "99.9 ms" - 1, NEED_LOW},
                {"LOSS", COLUMN_FIGURE, sizeof "9.99%" - 1, NEED_LOW},
                {"", COLUMN_REST, SPARKLINE_WIDTH_LEAST, NEED_LOW},
                {"OUT", COLUMN_FIGURE, RATE_WIDTH, NEED_HIGH},
                {"", COLUMN_REST, SPARKLINE_WIDTH_LEAST, NEED_LOW},
                {"IN", COLUMN_FIGURE, RATE_WIDTH, NEED_HIGH}},
};

static const struct pane_form STORES = {
    "store",
    .appetite = 1,
    .columns = {{"STORE", COLUMN_NAME, 0, NEED_ALWAYS},
                {"ROLE", COLUMN_WORD, 0, NEED_HIGH},
                {"STATE", COLUMN_WORD, sizeof "scanning" - 1, NEED_ALWAYS},
                {"KEYS", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_LOW},
                {"SIZE", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_HIGH},
                {"FREE", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_LOW},
                {"LOCATION", COLUMN_REST, TEXT_WIDTH_LEAST, NEED_LOW}},
};

static const struct pane_form MEMBERS = {
    "member",
    .appetite = 1,
    .columns = {{"MEMBER", COLUMN_NAME, 0, NEED_ALWAYS},
                {"STATE", COLUMN_WORD, 0, NEED_ALWAYS},
                {"KEYS", COLUMN_FIGURE, AMOUNT_WIDTH, NEED_HIGH},
                {"RANGES", COLUMN_REST, TEXT_WIDTH_LEAST, NEED_LOW}},
};

static const struct pane_form CORES = {
    "core",
    .appetite = 1,
    .columns = {{"CORE", COLUMN_NAME, 0, NEED_ALWAYS},
                {"", COLUMN_REST, SPARKLINE_WIDTH_LEAST, NEED_LOW},
                {"BUSY", COLUMN_FIGURE, 0, NEED_ALWAYS}},
};

static const struct pane_form ERRORS = {
    "error",
    "None since the daemon started.",
    .appetite = 1,
    .columns = {{"WHEN", COLUMN_WORD, 0, NEED_LOW},
                {"RECENT ERROR", COLUMN_REST, TEXT_WIDTH_LEAST, NEED_ALWAYS}},
};

static void add_link(struct row *row, const json_t *peer, struct trends *trends)
{
    const char *name = text_of(peer, "name");
    double round_trip = number_of(peer, "rtt_ms");

    row_add(row, TONE_PLAIN, "%s", name);
    row_add_state(row, text_of(peer, "state"));
    if (has_text(peer, "state", "up")) {
        row_add(row, TONE_PLAIN, "%.*f ms", round_trip < 99.95, round_trip);
        row_add(row, TONE_PLAIN, "%.2f%%", 100 * number_of(peer, "loss"));
    } else {
        row_add_nothing(row);
        row_add_nothing(row);
    }
    row_add_rate(row, trends_note(trends, number_of(peer, "sent_bytes"), "out %s", name));
    row_add_rate(row, trends_note(trends, number_of(peer, "received_bytes"), "in %s", name));

    row_explain(row, "%s%s%s", name, *text_of(peer, "address") ? " at " : "",
                text_of(peer, "address"));
    row_explain(row, "%s", text_of(peer, "reason"));
    row_explain(row, "%s sent, %s received", units_size(number_of(peer, "sent_bytes")).text,
                units_size(number_of(peer, "received_bytes")).text);
    if (has_text(peer, "state", "up"))
        row_explain(row, "packets of %.0f bytes", number_of(peer, "packet_size"));
    row_explain_limit(row, peer);
}

struct pane links_pane(const json_t *status, struct trends *trends)
{
    struct pane pane = pane_new(&LINKS);
    const json_t *peer;

    for (size_t i = 0; (peer = element_of(status, "peers", i)); i++)
        add_link(pane_add_row(&pane), peer, trends);
    return pane;
}

static void explain_store(struct row *row, const json_t *store)
{
    const json_t *volume = volume_of(store);

    row_explain(row, "%s", text_of(store, "reason"));
    row_explain(row, "%s at %s", text_of(store, "name"), text_of(store, "location"));
    if (flag_of(volume, "served"))
        row_explain(row, "served to %s; copies in sync: %.0f, needed: %.0f",
                    count_of(number_of(volume, "clients"), "connection").text,
                    number_of(volume, "copies_in_sync"), number_of(volume, "min_copies"));
    if (volume && !flag_of(volume, "consistent"))
        row_explain(row, "not consistent");
    if (number_of(store, "conflicts") > 0)
        row_explain(row, "%s kept aside", count_of(number_of(store, "conflicts"), "conflict").text);
    if (*text_of(store, "feed"))
        row_explain(row, "feed: %s", text_of(store, "feed"));
    row_explain(row, "%s", text_of(store, "feed_reason"));
    if (*text_of(store, "last_received"))
        row_explain(row, "last received %s", local_time_of(store, "last_received").text);
}

static void add_store(struct row *row, const json_t *store)
{
    const json_t *volume = volume_of(store);

    row_add(row, TONE_PLAIN, "%s", text_of(store, "name"));
    row_add(row, TONE_PLAIN, "%s", text_of(volume ? volume : store, "role"));
    row_add_state(row, flag_of(volume, "writes_wait") ? "writes wait" : text_of(store, "state"));
    if (volume)
        row_add_nothing(row);
    else
        row_add(row, TONE_PLAIN, "%s", grouped(number_of(store, "keys")).text);
    row_add(row, TONE_PLAIN, "%s", brief_size(number_of(store, "bytes")).text);
    if (knows_free_space(store))
        row_add(row, TONE_PLAIN, "%s", brief_size(number_of(store, "free_bytes")).text);
    else
        row_add_nothing(row);
    row_add(row, TONE_FAINT, "%s", text_of(store, "location"));
    explain_store(row, store);
}

static void add_member(struct row *row, const json_t *member)
{
    g_autofree char *ranges = counts_of(member, "ranges");

    row_add(row, TONE_PLAIN, "%s", text_of(member, "name"));
    row_add_state(row, text_of(member, "state"));
    if (has_text(member, "state", "silent"))
        row_add_nothing(row);
    else
        row_add(row, TONE_PLAIN, "%s", grouped(number_of(member, "keys")).text);
    row_add(row, TONE_PLAIN, "%s", ranges);
    row_explain(row, "%s", text_of(member, "name"));
    row_explain(row, "%s", text_of(member, "reason"));
    if (!has_text(member, "reason", text_of(member, "warning")))
        row_explain(row, "%s", text_of(member, "warning"));
}

static void add_error(struct row *row, const json_t *error)
{
    int64_t seconds = seconds_of(error, "time");
    bool is_of_today = g_get_real_time() / G_USEC_PER_SEC - seconds < DAY_SECONDS;
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(seconds);
    g_autofree char *when = g_date_time_format(time, is_of_today ? "%T" : "%F");
    double count = number_of(error, "count");

    row_add(row, TONE_FAINT, "%s", when);
    row_add(row, TONE_WARNING, "%s", text_of(error, "message"));
    row_explain(row, "%s", text_of(error, "message"));
    if (count > 1)
        row_explain(row, "%s", count_of(count, "time").text);
    if (*text_of(error, "member"))
        row_explain(row, "at member %s", text_of(error, "member"));
}

static struct pane list_pane(const struct pane_form *form, const json_t *status, const char *list,
                             void (*add)(struct row *row, const json_t *entry))
{
    struct pane pane = pane_new(form);
    const json_t *entry;

    for (size_t i = 0; (entry = element_of(status, list, i)); i++)
        add(pane_add_row(&pane), entry);
    return pane;
}

struct pane stores_pane(const json_t *status)
{
    return list_pane(&STORES, status, "stores", add_store);
}

struct pane members_pane(const json_t *status)
{
    return list_pane(&MEMBERS, status, "members", add_member);
}

struct pane errors_pane(const json_t *status)
{
    return list_pane(&ERRORS, status, "recent_errors", add_error);
}

static void add_core(struct row *row, const json_t *core, struct trends *trends)
{
    const char *member = text_of(core, "member");
    g_autofree char *name =
        g_strdup_printf("%s%s%.0f", member, *member ? " " : "", number_of(core, "core"));
    const struct trend *busy =
        trends_note(trends, number_of(core, "busy_seconds"), "core %s", name);
    bool is_saturated = flag_of(core, "saturated");

    row_add(row, TONE_PLAIN, "%s", name);
    row_add_sparkline(row, busy, 1);
    row_add(row, is_saturated ? TONE_WARNING : TONE_PLAIN, "%.0f%%",
            100 * MIN(current_rate(busy), 1));
    row_explain(row, "core %s seals and moves packets", name);
    if (is_saturated)
        row_explain(row, "it has no time to spare, so give spated more --cores");
}

struct pane cores_pane(const json_t *status, struct trends *trends)
{
    struct pane pane = pane_new(&CORES);
    const json_t *core;

    for (size_t i = 0; (core = element_of(status, "cores", i)); i++)
        add_core(pane_add_row(&pane), core, trends);
    return pane;
}
