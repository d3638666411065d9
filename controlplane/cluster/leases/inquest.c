#include "controlplane/cluster/leases/inquest.h"

#include "controlplane/cluster/leases/portion.h"
#include "controlplane/feed/scan.h"

/* What all members have said, this one included. */
struct hearing {
    uint64_t last_asked;
    uint64_t next_number;
    bool any_has_deletes;
};

static void hear_testimony(struct hearing *hearing, const struct testimony *testimony)
{
    hearing->last_asked = MAX(hearing->last_asked, testimony->asked);
    hearing->next_number = MAX(hearing->next_number, testimony->answered + 1);
    hearing->any_has_deletes |= testimony->has_deletes;
}

/* Numbers follow the ledger's revisions, so that a member that was away has no answer ready. */
static struct hearing hear_all(const struct site_view *view, const struct source *source)
{
    g_autoptr(GList) all = g_hash_table_get_values(view->roster.members);
    struct hearing hearing = {0};

    hear_testimony(&hearing, &source->portion->inquest.testimony);
    for (GList *each = all; each; each = each->next) {
        const struct colleague *colleague = each->data;
        const struct report *report = roster_report(&view->roster, colleague->id, source->id);

        hearing.next_number = MAX(hearing.next_number, colleague->revision + 1);
        if (report && colleague->id != view->hub->member)
            hear_testimony(&hearing, &report->testimony);
    }
    return hearing;
}

/* NULL unless it has answered this member's question, about the ranges that it holds now. */
static const struct loss *answer_of(const struct site_view *view, const struct source *source,
                                    uint64_t member)
{
    const struct testimony *own = &source->portion->inquest.testimony;

    if (member == view->hub->member)
        return own->answered >= own->asked ? &own->loss : NULL;

    const struct report *report = roster_report(&view->roster, member, source->id);

    if (!report || report->testimony.answered < own->asked ||
        report->digest != range_map_digest(source->map, member))
        return NULL;
    return &report->testimony.loss;
}

static void add_shortfall(struct shortfall *sum, struct shortfall more)
{
    sum->gone += more.gone;
    sum->of += more.of;
}

/* False until every range is spoken for. */
static bool add_up_answers(const struct site_view *view, const struct source *source,
                           struct loss *sum)
{
    g_autoptr(GHashTable) heard = g_hash_table_new(g_int64_hash, g_int64_equal);

    for (guint i = 0; i < source->map->ranges->len; i++) {
        struct range *range = range_map_at(source->map, i);

        if (!range->seat || range->heir)
            return false;
        if (!g_hash_table_add(heard, &range->holder))
            continue;

        const struct loss *loss = answer_of(view, source, range->holder);

        if (!loss)
            return false;
        add_shortfall(&sum->of_source, loss->of_source);
        add_shortfall(&sum->of_target, loss->of_target);
    }
    return true;
}

static struct deletes_review testify(const struct site_view *view, const struct source *source,
                                     bool may_answer)
{
    struct portion *portion = source->portion;
    struct inquest *inquest = &portion->inquest;
    struct testimony *testimony = &inquest->testimony;
    uint64_t last_asked = hear_all(view, source).last_asked;

    if (!may_answer || inquest->digest != portion->report.digest)
        testimony->answered = inquest->counting_for = 0;
    inquest->digest = portion->report.digest;
    if (may_answer && !inquest->counting_for && last_asked > testimony->answered) {
        inquest->counting_for = last_asked;
        inquest->ticket++;
    }

    struct deletes_review review = engine_review_deletes(
        portion->engine, portion->store, inquest->counting_for ? inquest->ticket : 0);

    if (review.is_counted) {
        testimony->answered = inquest->counting_for;
        testimony->loss = review.loss;
        inquest->counting_for = 0;
    }
    testimony->has_deletes = review.unjudged_to != 0 || review.are_held;
    return review;
}

/* Asks, unless it has. Gives true, once, when all have answered. */
static bool inquire(const struct site_view *view, const struct source *source, uint64_t up_to,
                    struct loss *sum)
{
    struct inquest *inquest = &source->portion->inquest;

    if (!inquest->testimony.asked) {
        inquest->testimony.asked = hear_all(view, source).next_number;
        inquest->asked_up_to = up_to;
    }
    if (!add_up_answers(view, source, sum))
        return false;
    inquest->testimony.asked = 0;
    return true;
}

/* This and the next return whether the source's deletes are to be held from now on. */
static bool go_on_holding(const struct site_view *view, const struct source *source,
                          const struct deletes_review *review)
{
    struct portion *portion = source->portion;

    if (review->unjudged_to)
        engine_judge_deletes(portion->engine, portion->store, review->unjudged_to, true);
    if (portion_has_start(portion) && !hear_all(view, source).any_has_deletes)
        return !inquire(view, source, 0, &(struct loss){0});
    portion->inquest.testimony.asked = 0;
    return true;
}

static bool judge(const struct site_view *view, const struct source *source,
                  const struct deletes_review *review)
{
    struct portion *portion = source->portion;
    struct loss sum = {0};

    if (review->are_held || !review->unjudged_to) {
        portion->inquest.testimony.asked = 0;
        return review->are_held;
    }
    if (!inquire(view, source, review->unjudged_to, &sum))
        return false;
    if (scan_is_suspicious(sum.of_source.gone, sum.of_source.of) ||
        scan_is_suspicious(sum.of_target.gone, sum.of_target.of))
        return true;
    engine_judge_deletes(portion->engine, portion->store, portion->inquest.asked_up_to, false);
    return false;
}

struct range_map *inquest_advance(const struct site_view *view, const struct source *source,
                                  bool may_answer)
{
    struct inquest *inquest = &source->portion->inquest;

    if (!source->map || !source->is_configured) {
        *inquest = (struct inquest){.ticket = inquest->ticket};
        return NULL;
    }

    bool is_held = source->map->holds_deletes;

    if (is_held != inquest->was_held)
        inquest->testimony.asked = 0;
    inquest->was_held = is_held;

    struct deletes_review review = testify(view, source, may_answer);

    if ((is_held ? go_on_holding : judge)(view, source, &review) == is_held)
        return NULL;

    struct range_map *map = range_map_copy(source->map);

    map->holds_deletes = !is_held;
    return map;
}
