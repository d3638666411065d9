#include "controlplane/cli/progress.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_REST "\x1b[K"

enum {
    BAR_WIDTH = 16
};

static const double smoothing_seconds = 2;

bool progress_is_wanted(void)
{
    return isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

/* Also points `*troubled` at the first target that cannot go on, or beyond which a site lags. */
static struct totals add_up(const json_t *status, const json_t **troubled)
{
    struct totals totals = {0};
    const json_t *task;
    const json_t *target;

    for (size_t i = 0; (task = element_of(status, "tasks", i)); i++) {
        for (size_t j = 0; (target = element_of(task, "targets", j)); j++) {
            totals.done_keys += number_of(target, "done_keys");
            totals.done_bytes += volume_of(target) ? number_of(volume_of(target), "checked_bytes")
                                                   : number_of(target, "done_bytes");
            totals.pending_keys += number_of(target, "pending_keys");
            totals.pending_bytes += number_of(target, "pending_bytes");
            totals.has_keys |= !volume_of(target);
            if (!*troubled && (*text_of(target, "reason") || *text_of(target, "beyond")))
                *troubled = target;
        }
    }
    return totals;
}

static void record(struct progress *progress, struct totals totals)
{
    int64_t now = g_get_monotonic_time();

    if (progress->drawn) {
        double interval = (double)MAX(now - progress->latest_time, 1) / G_USEC_PER_SEC;
        double elapsed = (double)MAX(now - progress->first_time, 1) / G_USEC_PER_SEC;
        double rate = MAX(totals.done_bytes - progress->latest.done_bytes, 0) / interval;
        double weight = MIN(interval / MIN(elapsed, smoothing_seconds), 1);

        progress->rate += weight * (rate - progress->rate);
    } else {
        progress->first = totals;
        progress->first_time = now;
    }
    progress->latest = totals;
    progress->latest_time = now;
    progress->drawn = true;
}

static void describe(const struct progress *progress, GString *line)
{
    const struct totals *latest = &progress->latest;
    double keys = MAX(latest->done_keys - progress->first.done_keys, 0);
    double bytes = MAX(latest->done_bytes - progress->first.done_bytes, 0);
    double done = bytes + keys * KEY_WEIGHT;
    double share = done / MAX(done + latest->pending_bytes + latest->pending_keys * KEY_WEIGHT, 1);

    g_string_append_c(line, '[');
    for (int i = 1; i <= BAR_WIDTH; i++)
        g_string_append_c(line, i <= share * BAR_WIDTH ? '#' : '.');
    g_string_append_printf(line, "] %3.0f%%  %s / %s  %s/s", floor(100 * share),
                           units_size(bytes).text, units_size(bytes + latest->pending_bytes).text,
                           units_size(progress->rate).text);
    if (latest->has_keys)
        g_string_append_printf(line, "  %s left", count_of(latest->pending_keys, "key").text);
}

void progress_show(struct progress *progress, const json_t *status)
{
    g_autoptr(GString) line = g_string_new(NULL);
    const json_t *troubled = NULL;

    record(progress, add_up(status, &troubled));
    if (troubled && !*text_of(troubled, "reason")) {
        g_string_printf(line, "lagging: %s", text_of(troubled, "beyond"));
    } else {
        if (flag_of(troubled, "unheld") && has_text(troubled, "state", "syncing"))
            g_string_assign(line, "some keys await a member  ");
        else if (troubled)
            g_string_printf(line, "%s is %s  ", text_of(troubled, "target"),
                            text_of(troubled, "state"));
        describe(progress, line);
    }
    progress_draw(line->str);
}

/* A line that wrapped could not be drawn over. No character is wider than its bytes. */
void progress_draw(const char *line)
{
    struct winsize window = {0};
    const char *end;

    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    g_utf8_validate_len(line, MIN(strlen(line), window.ws_col > 0 ? window.ws_col - 1U : 79U),
                        &end);
    fprintf(stderr, "\r%.*s" ERASE_REST, (int)(end - line), line);
}

void progress_erase(void)
{
    fputs("\r" ERASE_REST, stderr);
}
