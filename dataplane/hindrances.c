#include "dataplane/hindrances.h"

#include "dataplane/clock.h"
#include "dataplane/link/hindrance.h"
#include "dataplane/peer_link.h"
#include "dataplane/same_site.h"

#include <math.h>

enum {
    SAMPLE_INTERVAL = 50 * CLOCK_MILLISECOND,
    HALF_LIFE = 500 * CLOCK_MILLISECOND,
};

/* `kept` is the share that earlier samples still have. */
static void sample(struct stream *stream, double kept)
{
    enum hindrance now =
        stream->channel != NULL ? channel_hindrance(stream->channel) : same_site_hindrance(stream);
    double *shares = stream->hindrance_shares;
    enum hindrance greatest = HINDRANCE_NONE;
    for (enum hindrance cause = HINDRANCE_NONE; cause < HINDRANCES; cause++) {
        shares[cause] = shares[cause] * kept + (cause == now ? 1 - kept : 0);
        if (shares[cause] > shares[greatest])
            greatest = cause;
    }
    stream->hindrance = greatest;
    stream->hindrance_now = now;
}

static void sample_all(const struct stream_list *streams, double kept)
{
    for (struct stream *stream = LIST_FIRST(streams); stream != NULL;
         stream = LIST_NEXT(stream, siblings)) {
        if (stream->task != 0)
            sample(stream, kept);
    }
}

void hindrances_sample(struct core *core)
{
    uint64_t passed = core->now - core->last_sample;
    if (passed < SAMPLE_INTERVAL)
        return;
    core->last_sample = core->now;
    double kept = exp2(-(double)passed / HALF_LIFE);
    double busy = (double)(core->busy_time - core->sampled_busy_time) / (double)passed;
    core->sampled_busy_time = core->busy_time;
    core->busy_share = core->busy_share * kept + busy * (1 - kept);
    sample_all(&core->same_site_streams, kept);
    for (struct link *link = TAILQ_FIRST(&core->links); link != NULL;
         link = TAILQ_NEXT(link, in_core))
        sample_all(&link->streams, kept);
}
