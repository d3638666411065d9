#include "controlplane/doctor/sounding.h"

#include "controlplane/peer/dialler.h"

/* A dialler ends an attempt at least this often, but for with a silent host or name server. */
static const int64_t VERDICT_PATIENCE = 5500 * G_TIME_SPAN_MILLISECOND;
/* A peer that dials this site would have done so by now. */
static const int64_t CALL_PATIENCE = DIALLER_PAUSE_MAX_MS * G_TIME_SPAN_MILLISECOND * 3 / 2;
static const int64_t PING_PATIENCE = 4 * G_TIME_SPAN_SECOND;

struct sounding *sounding_new(const char *peer)
{
    struct sounding *sounding = g_new0(struct sounding, 1);

    g_strlcpy(sounding->peer, peer, sizeof(sounding->peer));
    return sounding;
}

void sounding_free(struct sounding *sounding)
{
    pinger_free(sounding->pinger);
    g_free(sounding->end);
    g_free(sounding);
}

bool sounding_carried_full_packets(const struct sounding *sounding)
{
    return sounding->pongs > OPENING_PINGS;
}

static void on_pong(void *context, const struct pong *pong)
{
    struct sounding *sounding = context;

    if (sounding->pongs++ == 0 || pong->round_trip < sounding->quickest.round_trip)
        sounding->quickest = *pong;
    if (sounding->pongs < OPENING_PINGS)
        pinger_ping(sounding->pinger, 1);
    else if (sounding->pongs == OPENING_PINGS)
        /* An idle link would not notice that its path has narrowed. */
        pinger_ping(sounding->pinger, MAX(sounding->link.packet_size, 1));
    else
        g_clear_pointer(&sounding->pinger, pinger_free);
}

static void on_ended(void *context, const char *reason)
{
    struct sounding *sounding = context;

    sounding->end = g_strdup(reason);
    g_clear_pointer(&sounding->pinger, pinger_free);
}

/* The operator may just have mended what an older verdict blames. */
static bool has_verdict(const struct link_diagnosis *link, int64_t began_at, int64_t now)
{
    if (link->fault == LINK_NOT_DIALLED && !link->is_confirming)
        return now - began_at >= CALL_PATIENCE;
    if (link->fault == LINK_CONNECTING || link->fault == LINK_LOST || link->judged_at < began_at)
        return now - began_at >= VERDICT_PATIENCE;
    return true;
}

bool sounding_advance(struct sounding *sounding, const struct wiring *wiring, struct peers *peers,
                      int64_t began_at)
{
    int64_t now = g_get_monotonic_time();
    struct link_diagnosis link;

    if (sounding->is_done || !peers_diagnose(peers, sounding->peer, &link))
        return true;
    /* A link that full packets bring down is still judged by what it did while it was up. */
    if (link.fault == LINK_SOUND || sounding->pongs == 0)
        sounding->link = link;

    if (sounding->link.fault != LINK_SOUND) {
        sounding->is_done = has_verdict(&link, began_at, now);
    } else if (sounding->pinged_at == 0) {
        sounding->pinged_at = now;
        sounding->pinger = pinger_open(wiring, link.link_name, (struct terms){SERVICE_CHECK, 0},
                                       (struct pinger_events){on_pong, on_ended, sounding});
    } else {
        sounding->is_done = now - sounding->pinged_at >= PING_PATIENCE ||
                            (!sounding->pinger && (sounding->end || !link.is_sizing));
    }
    if (sounding->is_done)
        g_clear_pointer(&sounding->pinger, pinger_free);
    return sounding->is_done;
}
