#include "controlplane/volume/nbd/roster.h"

#include "controlplane/base/text.h"

enum {
    NAME_SHOWN_MAX = 80
};

void nbd_roster_add(struct nbd_roster *roster, struct nbd_listing *listing)
{
    listing->roster = roster;
    g_mutex_lock(&roster->lock);
    g_queue_push_tail(&roster->listings, listing);
    g_mutex_unlock(&roster->lock);
}

void nbd_roster_remove(struct nbd_listing *listing)
{
    g_mutex_lock(&listing->roster->lock);
    g_queue_remove(&listing->roster->listings, listing);
    g_mutex_unlock(&listing->roster->lock);
}

char **nbd_roster_list(struct nbd_roster *roster)
{
    GPtrArray *names = g_ptr_array_new();

    g_mutex_lock(&roster->lock);
    for (const GList *link = roster->listings.head; link; link = link->next) {
        const struct nbd_listing *listing = link->data;

        if (!listing->refusal)
            g_ptr_array_add(names, g_strdup(listing->name));
    }
    g_mutex_unlock(&roster->lock);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, FALSE);
}

/* The newest, since one of the same name may still be closing. */
static struct nbd_listing *look_up(const struct nbd_roster *roster, const char *name)
{
    for (const GList *link = roster->listings.tail; link; link = link->prev) {
        struct nbd_listing *listing = link->data;

        if (strcmp(listing->name, name) == 0)
            return listing;
    }
    return NULL;
}

/* There is no default export: it would become another disk as volumes come and go. */
static char *describe_unknown(const char *name)
{
    if (!*name)
        return g_strdup("there is no default export; give the name of a volume's store");

    char *start = g_strndup(name, NAME_SHOWN_MAX);
    char *shown = text_escape(start);
    char *reason = g_strdup_printf("there is no volume named '%s'", shown);
    g_free(shown);
    g_free(start);
    return reason;
}

uint32_t nbd_roster_find(struct nbd_roster *roster, const char *name, struct nbd_listing **seat,
                         uint64_t *size, char **reason)
{
    uint32_t result = NBD_REP_ERR_POLICY;

    g_mutex_lock(&roster->lock);
    struct nbd_listing *listing = look_up(roster, name);
    if (!listing) {
        *reason = describe_unknown(name);
        result = NBD_REP_ERR_UNKNOWN;
    } else if (listing->refusal) {
        *reason = g_strdup_printf("volume %s is not served: %s", name, listing->refusal);
    } else if (seat && listing->seats_taken == NBD_CLIENTS_MAX) {
        *reason = g_strdup_printf("volume %s has %d connections, which is the limit; close one",
                                  name, NBD_CLIENTS_MAX);
    } else {
        *size = listing->size;
        result = NBD_REP_ACK;
        if (seat) {
            listing->seats_taken++;
            *seat = listing;
        }
    }
    g_mutex_unlock(&roster->lock);
    return result;
}

void nbd_listing_set(struct nbd_listing *listing, uint64_t size, const char *refusal)
{
    g_mutex_lock(&listing->roster->lock);
    g_free(listing->refusal);
    listing->refusal = g_strdup(refusal);
    listing->size = size;
    g_mutex_unlock(&listing->roster->lock);
}

void nbd_listing_leave(struct nbd_listing *listing)
{
    g_mutex_lock(&listing->roster->lock);
    listing->seats_taken--;
    g_mutex_unlock(&listing->roster->lock);
}

bool nbd_listing_is_empty(struct nbd_listing *listing)
{
    g_mutex_lock(&listing->roster->lock);
    bool is_empty = listing->seats_taken == 0;
    g_mutex_unlock(&listing->roster->lock);
    return is_empty;
}
