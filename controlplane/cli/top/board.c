#include "controlplane/cli/top/board.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/top/figures.h"
#include "controlplane/cli/top/site_panes.h"
#include "controlplane/cli/top/targets_pane.h"

#include <math.h>

static const char *const TARGET_STATES[TALLIES_MAX] = {"blocked", "unreachable", "paused",
                                                       "syncing", "in-sync"};

static char *title_of(const json_t *status, struct trends *trends)
{
    const struct trend *cpu = trends_note(trends, number_of(status, "cpu_seconds"), "cpu");
    const char *member = text_of(status, "member");

    return g_strdup_printf("%s%s%s   up %s   cpu %.0f%%   %s", text_of(status, "site"),
                           *member ? " at " : "", member,
                           units_time(floor(number_of(status, "uptime_seconds"))).text,
                           100 * current_rate(cpu), text_of(status, "nic"));
}

static void sum_up_targets(struct board *board, const json_t *status, double rate)
{
    unsigned counts[TALLIES_MAX] = {0};
    double backlog = 0;
    const json_t *task;
    const json_t *target;

    for (size_t i = 0; (task = element_of(status, "tasks", i)); i++) {
        for (size_t j = 0; (target = element_of(task, "targets", j)); j++) {
            backlog += number_of(target, "pending_bytes");
            for (size_t state = 0; state < TALLIES_MAX; state++)
                counts[state] += has_text(target, "state", TARGET_STATES[state]);
        }
    }

    struct cell *tally = board->tallies;
    for (size_t state = 0; state < TALLIES_MAX; state++)
        if (counts[state] > 0)
            *tally++ = (struct cell){
                tone_of_state(TARGET_STATES[state]),
                .text = g_strdup_printf("%u %s", counts[state], TARGET_STATES[state])};
    board->totals =
        tally == board->tallies
            ? g_strdup("")
            : g_strdup_printf("%s/s, %s to go", brief_size(rate).text, brief_size(backlog).text);
}

static int put_trouble_first(const void *a, const void *b)
{
    return (*(struct row *const *)b)->is_troubled - (*(struct row *const *)a)->is_troubled;
}

struct board *board_new(const json_t *status, struct trends *trends)
{
    struct board *board = g_new0(struct board, 1);
    double rate = 0;

    trends_advance(trends, status);
    board->title = title_of(status, trends);
    board->panes[PANE_TARGETS] = targets_pane(status, trends, &rate);
    board->panes[PANE_LINKS] = links_pane(status, trends);
    board->panes[PANE_STORES] = stores_pane(status);
    board->panes[PANE_MEMBERS] = members_pane(status);
    board->panes[PANE_CORES] = cores_pane(status, trends);
    board->panes[PANE_ERRORS] = errors_pane(status);
    for (size_t i = 0; i < PANES; i++)
        g_ptr_array_sort(board->panes[i].rows, put_trouble_first);
    sum_up_targets(board, status, rate);
    return board;
}

void board_free(struct board *board)
{
    if (!board)
        return;
    for (size_t i = 0; i < PANES; i++)
        pane_clear(&board->panes[i]);
    for (struct cell *tally = board->tallies; tally->text; tally++)
        g_free(tally->text);
    g_free(board->totals);
    g_free(board->title);
    g_free(board);
}
