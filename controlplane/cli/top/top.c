/* `spate top`: takes keys and the daemon's answers as they come, and waits for neither. */
#include "controlplane/cli/top/top.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/top/view.h"
#include "controlplane/cli/top/watcher.h"

#include <signal.h>
#include <unistd.h>

enum {
    TICK_MS = 100,
    /* A wrong home or task is said in a line, and not on a screen that opens for it. */
    FIRST_ANSWER_MICROSECONDS = 2 * G_USEC_PER_SEC,
    SILENCE_SECONDS = 3,
};

struct session {
    struct watcher *watcher;
    struct trends *trends;
    struct board *board; /* NULL before the first answer */
    int64_t answered_at;
    GError *failure; /* of the last question */
    struct view view;
};

static volatile sig_atomic_t is_ending;

static void end(int signal_number)
{
    (void)signal_number;
    is_ending = true;
}

static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = end};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGQUIT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
}

static bool take_reading(struct session *session, int64_t deadline)
{
    struct reading reading = watcher_take(session->watcher, deadline);

    if (!reading.status && !reading.failure)
        return false;
    g_clear_error(&session->failure);
    session->failure = reading.failure;
    if (reading.status) {
        board_free(session->board);
        session->board = board_new(reading.status, session->trends);
        session->answered_at = g_get_monotonic_time();
        json_decref(reading.status);
    }
    return true;
}

/* NULL while the daemon answers. */
static char *alarm_of(const struct session *session)
{
    int64_t silence = (g_get_monotonic_time() - session->answered_at) / G_USEC_PER_SEC;

    if (!session->board)
        return g_strdup(session->failure ? session->failure->message
                                         : "The daemon has not answered yet");
    if (!session->failure && silence < SILENCE_SECONDS)
        return NULL;
    return g_strdup_printf("Figures are %s old: %s", units_time((double)silence).text,
                           session->failure ? session->failure->message
                                            : "the daemon does not answer");
}

static void run_session(struct session *session)
{
    time_t drawn_at = 0;

    while (!is_ending) {
        enum key key = screen_next_key(drawn_at ? TICK_MS : 0);
        bool has_news = take_reading(session, 0);
        time_t now = time(NULL);

        if (key == PRESSED_QUIT)
            return;
        if (key == PRESSED_NOTHING && !has_news && now == drawn_at)
            continue;

        g_autofree char *alarm = alarm_of(session);
        view_press(&session->view, session->board, key);
        view_draw(&session->view, session->board, alarm);
        drawn_at = now;
    }
}

json_t *run_top(const struct invocation *invocation, GError **error)
{
    if (invocation->json) {
        fail(error, EXIT_USAGE, "top draws a screen, and has no JSON; use `spate status --json`");
        return NULL;
    }
    if (!isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO)) {
        fail(error, EXIT_USAGE,
             "top needs a terminal; use `spate status` in a pipe or a script, and -t with ssh");
        return NULL;
    }
    screen_prepare();

    struct session session = {.watcher = watcher_start(invocation->home, invocation->parameters),
                              .trends = trends_new()};

    take_reading(&session, g_get_monotonic_time() + FIRST_ANSWER_MICROSECONDS);
    catch_signals();
    if (session.failure) {
        g_propagate_error(error, g_steal_pointer(&session.failure));
    } else if (screen_open(error)) {
        run_session(&session);
        screen_close();
    }
    g_clear_error(&session.failure);
    board_free(session.board);
    trends_free(session.trends);
    watcher_stop(session.watcher);
    return NULL;
}
