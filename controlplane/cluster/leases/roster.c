#include "controlplane/cluster/leases/roster.h"

#include "controlplane/base/log.h"
#include "controlplane/cluster/leases/seat.h"

static void free_colleague(void *colleague)
{
    member_entry_clear(&((struct colleague *)colleague)->entry);
    g_free(colleague);
}

struct roster roster_empty(const struct hub *hub)
{
    return (struct roster){
        hub, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_colleague)};
}

void roster_clear(struct roster *roster)
{
    g_clear_pointer(&roster->members, g_hash_table_unref);
}

const struct colleague *roster_colleague(const struct roster *roster, uint64_t member)
{
    return g_hash_table_lookup(roster->members, &member);
}

void roster_hear(struct roster *roster, const struct ledger_entry *stored)
{
    struct colleague *colleague = g_hash_table_lookup(roster->members, &stored->key.id);

    if (stored->revision <= (colleague ? colleague->revision : 0))
        return;
    if (!colleague) {
        colleague = g_new0(struct colleague, 1);
        colleague->id = stored->key.id;
        g_hash_table_insert(roster->members, &colleague->id, colleague);
    }
    colleague->revision = stored->revision;
    colleague->heard_ms = seat_clock_ms();
    colleague->is_present = stored->value != NULL;
    colleague->was_present |= colleague->is_present;

    uint64_t seat = colleague->entry.seat;

    member_entry_clear(&colleague->entry);
    if (stored->value)
        colleague->entry = member_entry_decode(stored->value, stored->revision);
    if (colleague->entry.seat != seat)
        colleague->seated_ms = colleague->heard_ms;
}

bool roster_read(struct roster *roster, uint64_t member, GError **error)
{
    g_auto(owned_entry) stored = {0};

    if (!ledger_read(roster->hub, (struct ledger_key){LEDGER_MEMBER, member}, &stored, error))
        return false;
    roster_hear(roster, &stored);
    ledger_sweep(roster->hub, &stored);
    return true;
}

/* It fails, harmlessly, if the member has renewed since `revision`. */
static bool clear_entry(struct roster *roster, uint64_t member, uint64_t revision, GError **error)
{
    struct ledger_entry cleared = {.key = {LEDGER_MEMBER, member}, .revision = revision};
    enum ledger_outcome outcome =
        ledger_swap(roster->hub, cleared.key, NULL, &cleared.revision, error);

    if (outcome == LEDGER_WRITTEN)
        roster_hear(roster, &cleared);
    return outcome != LEDGER_FAILED;
}

/* News may have been lost, so the entry is read first. */
static bool evict(struct roster *roster, struct colleague *colleague, GError **error)
{
    g_auto(owned_entry) stored = {0};

    if (!ledger_read(roster->hub, (struct ledger_key){LEDGER_MEMBER, colleague->id}, &stored,
                     error))
        return false;
    if (stored.revision && stored.revision != colleague->revision) {
        colleague->revision = 0; /* what is stored counts, even if it is older */
        roster_hear(roster, &stored);
        return true;
    }

    g_autofree char *name = g_strdup(colleague->entry.name ?: "of a newer version");

    if (!clear_entry(roster, colleague->id, stored.revision, error))
        return false;
    if (!colleague->is_present)
        log_warning("the member %s has been silent for its lease; its ranges move on", name);
    return true;
}

bool roster_evict_silent(struct roster *roster, GError **error)
{
    g_autoptr(GList) all = g_hash_table_get_values(roster->members);

    for (GList *each = all; each; each = each->next) {
        struct colleague *colleague = each->data;

        if (colleague->is_present && colleague->id != roster->hub->member &&
            seat_clock_ms() - colleague->heard_ms > (int64_t)colleague->entry.lease_ms &&
            !evict(roster, colleague, error))
            return false;
    }
    return true;
}

bool roster_is_overdue(const struct roster *roster, uint64_t member)
{
    const struct colleague *colleague = roster_colleague(roster, member);

    return !colleague || !colleague->is_present ||
           seat_clock_ms() - colleague->heard_ms > (int64_t)colleague->entry.lease_ms / 3;
}

const struct report *roster_report(const struct roster *roster, uint64_t member, uint64_t store)
{
    if (roster_is_overdue(roster, member))
        return NULL;

    const GArray *reports = roster_colleague(roster, member)->entry.reports;

    for (guint i = 0; i < reports->len; i++)
        if (g_array_index(reports, struct report, i).store == store)
            return &g_array_index(reports, struct report, i);
    return NULL;
}

/* A seat's number is a revision, so what was written after it cannot be a stale view from before.
 */
bool roster_has_ended(const struct roster *roster, uint64_t member, uint64_t seat)
{
    const struct colleague *colleague = roster_colleague(roster, member);

    return colleague && colleague->revision > seat &&
           (!colleague->is_present || colleague->entry.seat > seat);
}

bool roster_inquire(struct roster *roster, uint64_t member, uint64_t seat, GError **error)
{
    const struct colleague *colleague = roster_colleague(roster, member);

    if (colleague && colleague->revision >= seat)
        return true;
    if (!roster_read(roster, member, error))
        return false;
    /* If it has been swept away, only a write can prove that. */
    return roster_colleague(roster, member) || clear_entry(roster, member, 0, error);
}
