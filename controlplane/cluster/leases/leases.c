#include "controlplane/cluster/leases/leases.h"

#include "controlplane/base/log.h"
#include "controlplane/cluster/leases/portion_plan.h"
#include "controlplane/config/options.h"

#include <inttypes.h>

enum {
    TICK_MS = 100
};

/* A source of the configuration. */
struct duty {
    uint64_t store;
    char *name;
    bool is_allowed;
    bool is_leading;
};

struct leases {
    struct leases_options options;
    struct seat *seat;
    struct dealer *dealer;
    struct event *tick;
    struct site_view view; /* only during a turn */

    GHashTable *duties; /* by store; NULL until there is a configuration */
    uint64_t revision;
    GHashTable *portions; /* by store */
    GArray *members;
    uint64_t approved_spell;
    char *pause_reason; /* NULL while it works */
    char *source_trouble;
};

static void free_duty(void *duty)
{
    g_free(((struct duty *)duty)->name);
    g_free(duty);
}

static void clear_member(void *member)
{
    g_free(((struct member *)member)->name);
}

static GArray *new_members(void)
{
    GArray *members = g_array_new(false, false, sizeof(struct member));

    g_array_set_clear_func(members, clear_member);
    return members;
}

static void add_member(GArray *members, uint64_t id, const char *name)
{
    struct member member = {id, g_strdup(name)};

    g_array_append_val(members, member);
}

static GList *list_duties(const struct leases *leases)
{
    return leases->duties ? g_hash_table_get_values(leases->duties) : NULL;
}

static void set_leading(const struct leases *leases, struct duty *duty, bool is_leading)
{
    if (duty->is_leading == is_leading)
        return;
    duty->is_leading = is_leading;
    leases->options.leads(leases->options.context, duty->store, is_leading);
}

static void update_leads(const struct leases *leases)
{
    g_autoptr(GList) duties = list_duties(leases);

    for (GList *each = duties; each; each = each->next) {
        struct duty *duty = each->data;
        const struct portion *portion = g_hash_table_lookup(leases->portions, &duty->store);

        set_leading(leases, duty, !leases->pause_reason && portion && portion_has_start(portion));
    }
}

static char *find_pause_reason(struct leases *leases)
{
    char *reason = seat_trouble(leases->seat);
    char *trouble =
        reason && seat_standing(leases->seat).seat ? dealer_trouble(leases->dealer) : NULL;

    if (!trouble)
        return reason;
    g_free(reason);
    return trouble;
}

/* Takes over `reason`. */
static void set_pause(struct leases *leases, char *reason)
{
    g_autofree char *before = leases->pause_reason;

    leases->pause_reason = reason;
    if (g_strcmp0(before, reason) != 0)
        engine_suspend(leases->options.engine, reason);
    if (leases->approved_spell && reason && !before)
        log_warning("this member pauses: %s", reason);
    if (before && !reason)
        log_info("this member is at work in the cluster");
    update_leads(leases);
}

static void on_tick(evutil_socket_t unused, short events, void *context)
{
    struct leases *leases = context;

    (void)unused;
    (void)events;
    seat_pulse(leases->seat);
    set_pause(leases, find_pause_reason(leases));
}

static void note_members(struct leases *leases)
{
    g_autoptr(GList) all = g_hash_table_get_values(leases->view.roster.members);

    g_array_set_size(leases->members, 1);
    for (GList *each = all; each; each = each->next) {
        const struct colleague *colleague = each->data;

        if (colleague->is_present && colleague->id != leases->options.hub->member)
            add_member(leases->members, colleague->id,
                       colleague->entry.name ? colleague->entry.name : "(a newer version)");
    }
}

/* Tells the view of the configuration. True if it knew all of that already. */
static bool share_duties(struct leases *leases)
{
    g_autoptr(GList) duties = list_duties(leases);
    bool was_known = leases->duties != NULL;

    for (GList *each = duties; each; each = each->next)
        site_view_source(&leases->view, ((struct duty *)each->data)->store);

    g_autoptr(GList) sources = site_view_sources(&leases->view);

    for (GList *each = sources; each && leases->duties; each = each->next) {
        struct source *source = each->data;
        const struct duty *duty = g_hash_table_lookup(leases->duties, &source->id);

        was_known &= source->is_configured == (duty != NULL) &&
                     source->is_allowed == (duty && duty->is_allowed);
        source->is_configured = duty != NULL;
        source->is_allowed = duty && duty->is_allowed;
    }
    leases->view.has_config = leases->duties != NULL;
    leases->view.config_revision = leases->revision;
    return was_known;
}

static bool is_awaited(const struct report *report, const struct report *before)
{
    return report->digest != before->digest || report->reach != before->reach ||
           report->sharer.activity != before->sharer.activity ||
           report->testimony.asked != before->testimony.asked ||
           report->testimony.answered != before->testimony.answered ||
           report->testimony.has_deletes != before->testimony.has_deletes;
}

/* Returns whether the others should hear of it at once. */
static bool tend_source(struct leases *leases, struct source *source)
{
    if (!source->portion) {
        source->portion = portion_new(leases->options.engine, leases->dealer, source->id);
        g_hash_table_insert(leases->portions, &source->portion->store, source->portion);
    }

    const struct duty *duty = g_hash_table_lookup(leases->duties, &source->id);
    struct report before = source->portion->report;
    bool was_held = source->portion->inquest.was_held;

    source->is_settled = portion_follow(source->portion, &leases->view, source,
                                        lease_term_runs(leases->options.term));
    portion_plan(&leases->view, source);
    if (duty && source->map && was_held && !source->portion->inquest.was_held)
        log_info("store %s: its deletes are no longer held", duty->name);
    if (source->trouble && !leases->source_trouble)
        leases->source_trouble = g_strdup(source->trouble);
    return is_awaited(&source->portion->report, &before);
}

static void drop_source(struct leases *leases, struct source *source)
{
    uint64_t id = source->id;

    g_hash_table_remove(leases->portions, &id);
    g_hash_table_remove(leases->view.sources, &id);
}

/* Returns whether the engine holds nothing that it should not. */
static bool tend_sources(struct leases *leases)
{
    g_autoptr(GList) sources = site_view_sources(&leases->view);
    GArray *reports = g_array_new(false, false, sizeof(struct report));
    bool is_settled = true;
    bool is_urgent = false;

    g_clear_pointer(&leases->source_trouble, g_free);
    for (GList *each = sources; each; each = each->next) {
        struct source *source = each->data;

        if (source->is_configured || source->portion) {
            is_urgent |= tend_source(leases, source);
            is_settled &= source->is_settled;
        }
        if (source->is_allowed && !source->trouble)
            g_array_append_val(reports, source->portion->report);
        if (!source->is_configured && !source->map && !source->trouble &&
            (!source->portion || source->is_settled))
            drop_source(leases, source);
    }
    seat_report(leases->seat, reports, is_urgent);
    return is_settled;
}

static void take_turn(void *context, bool is_whole)
{
    struct leases *leases = context;
    uint64_t spell = leases->view.standing.spell;

    if (is_whole)
        note_members(leases);
    /* What is this member's of a new source must be claimed before the rest is given up. */
    if (!share_duties(leases)) {
        if (leases->duties)
            dealer_hurry(leases->dealer);
        return;
    }
    if (!is_whole)
        return;
    /* The engine hears of every gap in the term, however short. */
    if (spell != leases->approved_spell)
        set_pause(leases, find_pause_reason(leases));
    if (tend_sources(leases)) {
        leases->approved_spell = spell;
        seat_approve(leases->seat, spell);
    }
    set_pause(leases, find_pause_reason(leases));
}

struct leases *leases_start(const struct leases_options *options)
{
    int64_t lease_ms = 1000L * (options->lease_seconds ? options->lease_seconds : LEASE_SECONDS);
    struct leases *leases = g_new(struct leases, 1);

    *leases = (struct leases){.options = *options,
                              .seat = seat_start(options->hub, options->term, lease_ms),
                              .tick = event_new(options->base, -1, EV_PERSIST, on_tick, leases),
                              .view = site_view_new(options->hub, lease_ms),
                              .portions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
                                                                (GDestroyNotify)portion_free),
                              .members = new_members()};
    add_member(leases->members, options->hub->member, options->hub->member_name);
    leases->dealer = dealer_start(options->base, &leases->view, leases->seat, take_turn, leases);
    set_pause(leases, find_pause_reason(leases));
    event_add(leases->tick, &(struct timeval){.tv_usec = TICK_MS * 1000L});
    return leases;
}

void leases_stop(struct leases *leases)
{
    g_autoptr(GList) portions = g_hash_table_get_values(leases->portions);

    g_clear_pointer(&leases->tick, event_free);
    dealer_stop(leases->dealer);
    for (GList *each = portions; each; each = each->next)
        ((struct portion *)each->data)->dealer = NULL;
}

void leases_free(struct leases *leases)
{
    dealer_free(leases->dealer);
    site_view_free(&leases->view);
    g_clear_pointer(&leases->duties, g_hash_table_unref);
    g_hash_table_unref(leases->portions);
    g_array_unref(leases->members);
    g_free(leases->pause_reason);
    g_free(leases->source_trouble);
    g_free(leases);
}

static bool sends_to_peer(const struct config *config, const char *source)
{
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        for (char **target = task->targets; *target; target++)
            if (g_str_equal(task->source, source) && strchr(*target, ':'))
                return true;
    }
    return false;
}

void leases_apply(struct leases *leases, const struct config *config, uint64_t revision,
                  bool has_site_key)
{
    g_autoptr(GHashTable) before = leases->duties;
    g_autoptr(GList) earlier = list_duties(leases);

    leases->revision = revision;
    leases->duties = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_duty);
    for (guint i = 0; i < config->stores->len; i++) {
        const struct store_config *store = config->stores->pdata[i];

        if (config_is_replica(store))
            continue;

        const struct duty *known = before ? g_hash_table_lookup(before, &store->id) : NULL;
        struct duty *duty = g_new(struct duty, 1);

        *duty = (struct duty){store->id, g_strdup(store->name),
                              has_site_key || !sends_to_peer(config, store->name),
                              known && known->is_leading};
        g_hash_table_insert(leases->duties, &duty->store, duty);
    }
    for (GList *each = earlier; each; each = each->next)
        if (!g_hash_table_contains(leases->duties, &((struct duty *)each->data)->store))
            set_leading(leases, each->data, false);
    dealer_hurry(leases->dealer);
}

GArray *leases_members(struct leases *leases)
{
    GArray *members = new_members();

    for (guint i = 0; i < leases->members->len; i++) {
        const struct member *member = &g_array_index(leases->members, struct member, i);

        add_member(members, member->id, member->name);
    }
    return members;
}

json_t *leases_status(struct leases *leases)
{
    g_autoptr(GList) duties = list_duties(leases);
    g_autofree char *id = g_strdup_printf("%016" PRIx64, leases->options.hub->member);
    g_autofree char *trouble = dealer_trouble(leases->dealer);
    const char *reason = leases->pause_reason ?: leases->source_trouble ?: trouble;
    json_t *ranges = json_object();

    for (GList *each = duties; each; each = each->next) {
        const struct duty *duty = each->data;
        const struct portion *portion = g_hash_table_lookup(leases->portions, &duty->store);

        json_object_set_new(ranges, duty->name, json_integer(portion ? portion->leases->len : 0));
        if (!reason && !duty->is_allowed)
            reason = "it takes no part in tasks to peers until the site's key is copied to it";
    }
    return json_pack(
        "{s:s, s:s, s:s, s:s?, s:o}", "id", id, "name", leases->options.hub->member_name, "state",
        leases->pause_reason ? "paused" : "working", "reason", reason, "ranges", ranges);
}
