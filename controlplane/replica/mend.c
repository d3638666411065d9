#include "controlplane/replica/mend.h"

#include "controlplane/replica/crossing.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/slave.h"
#include "controlplane/store/key.h"

/* The offer that is about to be asked for is often on its way. */
#define GATHER_PAUSE MILLISECONDS(100)

enum {
    PAGE = 256
};

static void ask_master(void *slave, void *unused)
{
    (void)unused;
    mend_begin_asking(slave);
}

static void ask_masters(void *context)
{
    struct steward *steward = context;
    struct inflow *inflow = steward->inflow;

    if (inflow->mending.wants_everything) {
        inflow->mending.wants_everything = false;
        inflow_close_slaves(inflow, NULL);
        positions_forget_all(steward->catalog);
    }
    g_queue_foreach(&inflow->slaves, ask_master, NULL);
}

void mend_init(struct mending *mending, struct steward *steward)
{
    key_set_open(&mending->wanted, steward->catalog, TABLE_WANTED, 0);
    timer_init(&mending->gathering, steward->loop, ask_masters, steward);
}

void mend_clear(struct mending *mending)
{
    timer_stop(&mending->gathering);
}

void mend_ask(struct steward *steward, const char *key)
{
    struct mending *mending = &steward->inflow->mending;

    key_set_add(&mending->wanted, &(struct key_set_member){key, loop_wall_clock_seconds(), 0, ""});
    timer_start(&mending->gathering, GATHER_PAUSE);
}

/* A key can be logged after the file that displaced its directory, if they land side by side. */
static bool forget_if_uprooted(struct catalog *catalog, const char *key)
{
    g_autofree char *ancestor = g_strdup(key);

    while (key_to_parent(ancestor)) {
        struct record above = catalog_get(catalog, ancestor);
        struct record marked = above;

        if (above.item.type == ITEM_ABSENT || above.item.type == ITEM_DIRECTORY)
            continue;
        marked.flags |= RECORD_UPROOTED;
        catalog_amend(catalog, ancestor, &above, &marked);

        struct record gone = catalog_get(catalog, key);
        catalog_forget(catalog, key, &gone);
        return true;
    }
    return false;
}

void mend_found_foreign(struct steward *steward, const char *key, bool again)
{
    if (!steward->store->is_flat && forget_if_uprooted(steward->catalog, key))
        mend_stop_asking(steward, key);
    else if (again || !key_set_has(&steward->inflow->mending.wanted, key))
        mend_ask(steward, key);
}

/* The slaves are closed later, since a landing may be under way; they may save positions first. */
void mend_ask_for_everything(struct steward *steward)
{
    struct mending *mending = &steward->inflow->mending;

    positions_forget_all(steward->catalog);
    mending->wants_everything = true;
    timer_start(&mending->gathering, 0);
}

void mend_stop_asking(struct steward *steward, const char *key)
{
    key_set_remove(&steward->inflow->mending.wanted, key);
}

void mend_suspect(struct steward *steward, const char *key)
{
    struct record before = catalog_get(steward->catalog, key);
    struct record after = before;

    after.flags |= RECORD_SUSPECT;
    if (before.number != 0)
        catalog_amend(steward->catalog, key, &before, &after);
    catalog_commit(steward->catalog);
}

struct page {
    struct slave *slave;
    size_t count;
};

static bool ask_for(void *context, const struct key_set_member *member)
{
    struct page *page = context;
    struct asking *asking = &page->slave->asking;
    g_auto(GStrv) names = crossing_names_at_master(page->slave, member->key);

    for (GStrv name = names; *name; name++)
        exchange_note(&page->slave->exchange, &(struct note){NOTE_WANT_OFFER, .key = *name});
    if (++page->count == PAGE)
        asking->after = g_strdup(member->key);
    return page->count < PAGE;
}

void mend_go_on_asking(struct slave *slave)
{
    struct asking *asking = &slave->asking;
    g_autofree char *after = g_steal_pointer(&asking->after);

    if (!asking->running)
        return;
    if (!after)
        asking->again = false;
    key_set_visit(&slave->inflow->mending.wanted, after, ask_for, &(struct page){slave, 0});
    asking->running = asking->after || asking->again;
    if (asking->running)
        stream_want_room(slave->exchange.stream, CHUNK_SMALL);
    else
        slave_answer_if_ready(slave);
}

void mend_begin_asking(struct slave *slave)
{
    struct asking *asking = &slave->asking;

    if (slave->dock->is_live || !slave->welcomed)
        return;
    asking->again = true;
    if (!asking->running) {
        asking->running = true;
        mend_go_on_asking(slave);
    }
}

/* A wanted key's reason lists the sites that have said so. */
static void hear_of_key(struct slave *slave, const char *key)
{
    struct mending *mending = &slave->inflow->mending;
    g_autofree char *earlier = key_set_reason(&mending->wanted, key);

    if (!earlier || catalog_get(slave->inflow->steward->catalog, key).number != 0)
        return;
    g_auto(GStrv) sites = g_strsplit(earlier, " ", 0);
    if (g_strv_contains((const char *const *)sites, slave->sender))
        return;
    g_autofree char *all = g_strjoin(earlier[0] ? " " : "", earlier, slave->sender, NULL);
    if (g_strv_length(sites) + 1 >= mending->masters)
        key_set_remove(&mending->wanted, key);
    else if (strlen(all) < KEY_MAX)
        key_set_add(&mending->wanted, &(struct key_set_member){key, .reason = all});
}

void mend_hear_no_offer(struct slave *slave, const char *key)
{
    g_auto(GStrv) own = crossing_keys_here(slave, key);

    for (GStrv each = own; *each; each++)
        hear_of_key(slave, *each);
}

bool mend_has_asked(const struct slave *slave)
{
    return slave->dock->is_live ||
           (!slave->asking.running && !slave->inflow->mending.gathering.place);
}
