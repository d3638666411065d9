#include "controlplane/store/s3/attempt.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"

#include <errno.h>

enum {
    REPORT_PAUSE_US = 10 * G_USEC_PER_SEC,
    SLOW_WORK_PATIENCES = 4, /* a copy or a completion takes a server time */
};

void attempt_count(struct s3_attempt *attempt, bool is_counted)
{
    attempt->lane->counted[attempt->traffic] += is_counted - attempt->is_counted;
    attempt->is_counted = is_counted;
}

void attempt_move(struct s3_attempt *attempt, GQueue *queue, GList *before)
{
    if (attempt->queue)
        g_queue_unlink(attempt->queue, &attempt->place);
    attempt->queue = queue;
    if (queue)
        g_queue_insert_after_link(queue, before, &attempt->place);
}

static void stop_transfer(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    if (!attempt->transfer)
        return;
    if (transfer_is_unanswered(attempt->transfer))
        write_term_note_unanswered(&lane->commons->term, attempt->request);
    curl_multi_remove_handle(lane->sockets.multi, attempt->transfer->easy);
    curl_easy_setopt(attempt->transfer->easy, CURLOPT_PRIVATE, NULL);
    /* A handle stays paused. */
    if (attempt->transfer->is_paused)
        transfer_free(attempt->transfer);
    else
        g_queue_push_head(&lane->spares, attempt->transfer);
    attempt->transfer = NULL;
    lane->used_at = lane->now;
}

static void end(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    void (*done)(struct s3_request *) = request->done;
    stop_transfer(attempt);
    attempt_count(attempt, false);
    attempt_move(attempt, NULL, NULL);
    g_mutex_lock(&lane->commons->lock);
    if (attempt->mail.data)
        g_queue_unlink(&lane->mail, &attempt->mail);
    request->attempt = NULL;
    if (attempt->batch && --attempt->batch->left == 0)
        g_cond_signal(&attempt->batch->ended);
    g_mutex_unlock(&lane->commons->lock);
    g_free(attempt);
    if (done)
        done(request);
}

void attempt_cancel(struct s3_attempt *attempt)
{
    outcome_set(attempt->request, -ECANCELED, "%s", store_strerror(ECANCELED));
    end(attempt);
}

/* What waits for a server that is gone need not find that out for itself. */
static void fail_backlog(struct lane *lane, const struct s3_request *witness)
{
    for (size_t i = 0; i < TRAFFIC_COUNT; i++) {
        for (GList *place = lane->waiting[i].head, *next; place; place = next) {
            struct s3_attempt *attempt = place->data;
            next = place->next;
            outcome_set(attempt->request, witness->error, "%s", witness->problem);
            attempt->request->is_outage = witness->is_outage;
            end(attempt);
        }
    }
}

/* One that the server could not take keeps its place, or the next would be sent at once. */
static void rest(struct s3_attempt *attempt, int64_t wait, bool keeps_place)
{
    struct lane *lane = attempt->lane;
    stop_transfer(attempt);
    attempt_count(attempt, keeps_place);
    attempt->due_at = lane->now + wait;
    GList *before = lane->resting.tail;
    while (before && ((struct s3_attempt *)before->data)->due_at > attempt->due_at)
        before = before->prev;
    attempt_move(attempt, &lane->resting, before);
}

static bool has_other_credentials(struct lane *lane, const struct credentials *refused)
{
    struct credentials *current = keyring_get(lane->commons->keyring, refused, NULL);
    bool are_other = current && current != refused;
    credentials_unref(current);
    return are_other;
}

/* Status can show only an error's number, and these say too little. */
static void report(struct lane *lane, const struct s3_request *request)
{
    bool is_vague = request->error == -STORE_EREFUSED || request->error == -STORE_ESERVER;
    if (!is_vague || request->may_be_unsound || lane->now < lane->quiet_until)
        return;
    g_autofree char *shown = text_escape(request->object ? request->object : "the bucket");
    log_warning("a %s of %s failed: %s", request->method, shown, request->problem);
    lane->quiet_until = lane->now + REPORT_PAUSE_US;
}

/* After an answer: might the request get a better one if it were put differently? */
static bool changes_manner(struct s3_attempt *attempt)
{
    const struct s3_request *request = attempt->request;
    if (request->status == 403 && request->error == -STORE_EUNREACHABLE &&
        s3_signer_minds_blanks(request) && !attempt->has_signed_otherwise) {
        attempt->lane->signs_blanks = !attempt->transfer->manner.signs_blanks;
        return attempt->has_signed_otherwise = true;
    }
    return attempt->asks_why = !attempt->asks_why && outcome_lacks_reason(request);
}

void attempt_conclude(struct s3_attempt *attempt, enum outcome outcome)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    const struct transfer *transfer = attempt->transfer;
    bool is_answer = outcome < OUTCOME_THROTTLED || outcome_lacks_reason(request);
    if (is_answer && changes_manner(attempt) && !request->is_tried_once) {
        rest(attempt, 0, true);
        return;
    }
    attempt->asks_why &= !transfer->is_stopped;
    if (request->error == 0 && attempt->traffic == TRAFFIC_SMALL && attempt->is_counted &&
        !request->may_fail_inside)
        pace_measure(&lane->pace, request->method[0] == 'P', lane->now - transfer->asked_at,
                     lane->waiting[TRAFFIC_SMALL].head != NULL);
    int64_t wait = pace_note(&lane->pace, &attempt->tries, outcome,
                             lane->counted[TRAFFIC_SMALL] + lane->counted[TRAFFIC_UPLOAD],
                             lane->commons->endpoint->patience_us, lane->now);
    if (outcome == OUTCOME_REFUSED && has_other_credentials(lane, transfer->credentials))
        wait = pace_note(&lane->pace, &attempt->tries, OUTCOME_FAILED, 0, 0, lane->now);
    if (wait >= 0 && !request->is_tried_once && !lane->commons->gives_up_at) {
        bool is_put_off = outcome == OUTCOME_THROTTLED || outcome == OUTCOME_TIMED_OUT;
        rest(attempt, wait, is_put_off && pace_keeps_place(&attempt->tries));
        return;
    }
    request->is_outage = outcome >= OUTCOME_THROTTLED;
    if (wait < 0 && request->error == -STORE_EUNREACHABLE &&
        pace_is_silent(&lane->pace, &attempt->tries))
        fail_backlog(lane, request);
    report(lane, request);
    end(attempt);
}

void attempt_begin(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    const struct endpoint *endpoint = lane->commons->endpoint;
    g_autoptr(GError) error = NULL;
    struct credentials *credentials = keyring_get(lane->commons->keyring, NULL, &error);
    if (!credentials) {
        outcome_set(attempt->request, -STORE_EUNREACHABLE, "%s", error->message);
        end(attempt);
        return;
    }
    struct manner manner = {attempt->asks_why, lane->signs_blanks};
    attempt->request->attempts++;
    attempt->tries.last_at = g_get_monotonic_time();
    if (!attempt->tries.first_at)
        attempt->tries.first_at = attempt->tries.last_at;
    attempt->transfer = lane->spares.head
                            ? g_queue_pop_head(&lane->spares)
                            : transfer_new(endpoint, lane->sockets.sessions, &lane->commons->term);
    if (!transfer_begin(attempt->transfer, attempt->request, lane->signer, endpoint, credentials,
                        manner)) {
        end(attempt);
        return;
    }
    attempt_count(attempt, true);
    attempt_move(attempt, &lane->running, NULL);
    curl_easy_setopt(attempt->transfer->easy, CURLOPT_PRIVATE, attempt);
    curl_multi_add_handle(lane->sockets.multi, attempt->transfer->easy);
}

void attempt_resume(struct s3_attempt *attempt)
{
    CURLcode code = transfer_resume(attempt->transfer);
    if (code != CURLE_OK)
        attempt_conclude(attempt,
                         transfer_judge(attempt->transfer, attempt->lane->commons->endpoint, code));
    else if (attempt->traffic == TRAFFIC_UPLOAD)
        attempt_count(attempt, !attempt->transfer->is_paused);
}

void attempt_watch(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    if (attempt->transfer->is_paused || attempt->transfer->received >= TRANSFER_LARGE_BYTES)
        attempt_count(attempt, false);
    int64_t patience = lane->commons->endpoint->patience_us;
    if (request->may_fail_inside)
        patience *= SLOW_WORK_PATIENCES;
    if (request->may_fail_inside || !pace_is_silent(&lane->pace, &attempt->tries))
        patience <<= attempt->tries.timeouts;
    if (request->is_endless || transfer_silence(attempt->transfer, lane->now) < patience)
        return;
    request->status = 0;
    outcome_set(request, -STORE_EUNREACHABLE, "%s has not answered for %g seconds",
                lane->commons->endpoint->shown, (double)patience / G_USEC_PER_SEC);
    attempt_conclude(attempt, OUTCOME_TIMED_OUT);
}

void attempt_hurry(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    lane->has_given_up = lane->now >= lane->commons->gives_up_at;
    if (lane->has_given_up || attempt->request->is_endless || attempt->queue == &lane->resting)
        attempt_cancel(attempt);
}
