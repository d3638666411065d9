/* A volume's clients, on its thread. */
#include "controlplane/volume/nbd/client.h"
#include "controlplane/volume/nbd/roster.h"
#include "controlplane/volume/ring.h"

struct nbd_export {
    struct nbd_listing listing;
    struct nbd_volume volume;
    struct nbd_budget budget;
    GPtrArray *clients;
    bool is_served;
    struct errand next_turn;
    bool has_next_turn;
    bool is_closing;
    void (*freed)(void *context);
    void *context;
};

struct arrival {
    struct errand errand;
    struct nbd_export *export;
    int fd;
    uint64_t size;
};

static void on_arrival(struct errand *errand)
{
    struct arrival *arrival = CONTAINER_OF(errand, struct arrival, errand);
    struct nbd_export *export = arrival->export;
    struct nbd_client *client =
        nbd_client_new(&export->volume, &export->budget, arrival->fd, arrival->size);

    g_ptr_array_add(export->clients, client);
    if (!export->is_served)
        nbd_client_dismiss(client);
    g_free(arrival);
}

static void admit(struct nbd_listing *listing, int fd, uint64_t size)
{
    struct nbd_export *export = CONTAINER_OF(listing, struct nbd_export, listing);
    struct arrival *arrival = g_new(struct arrival, 1);

    *arrival = (struct arrival){{.run = on_arrival}, export, fd, size};
    ring_post(export->volume.ring, &arrival->errand);
}

static bool can_be_freed(struct nbd_export *export)
{
    return export->is_closing && nbd_listing_is_empty(&export->listing);
}

static void destroy(struct nbd_export *export)
{
    void (*freed)(void *context) = export->freed;
    void *context = export->context;

    g_ptr_array_unref(export->clients);
    g_free(export->listing.name);
    g_free(export->listing.refusal);
    g_free(export);
    if (freed)
        freed(context);
}

static void on_next_turn(struct errand *errand)
{
    struct nbd_export *export = CONTAINER_OF(errand, struct nbd_export, next_turn);

    export->has_next_turn = false;
    if (can_be_freed(export)) {
        destroy(export);
        return;
    }
    for (guint i = 0; i < export->clients->len; i++)
        nbd_client_resume(export->clients->pdata[i]);
}

static void ask_for_turn(struct nbd_export *export)
{
    if (!export->has_next_turn)
        ring_post(export->volume.ring, &export->next_turn);
    export->has_next_turn = true;
}

struct nbd_export *nbd_export_new(struct nbd_server *server, const struct nbd_volume *volume)
{
    struct nbd_export *export = g_new0(struct nbd_export, 1);

    export->listing.name = g_strdup(volume->name);
    export->listing.refusal = g_strdup("it is starting");
    export->listing.admit = admit;
    export->volume = *volume;
    export->volume.name = export->listing.name;
    export->budget.limit = volume->memory;
    export->clients = g_ptr_array_new();
    export->next_turn.run = on_next_turn;
    nbd_roster_add(nbd_server_roster(server), &export->listing);
    return export;
}

void nbd_export_serve(struct nbd_export *export, uint64_t size)
{
    export->is_served = !export->is_closing;
    nbd_listing_set(&export->listing, size, NULL);
}

void nbd_export_withdraw(struct nbd_export *export, const char *reason)
{
    bool was_served = export->is_served;

    export->is_served = false;
    nbd_listing_set(&export->listing, 0, reason ? reason : "it was withdrawn");
    if (!was_served)
        return;
    for (guint i = 0; i < export->clients->len; i++)
        nbd_client_dismiss(export->clients->pdata[i]);
    ask_for_turn(export);
}

/* The mirror's turn is over, so whatever would submit to it waits for the next. */
void nbd_export_end_turn(struct nbd_export *export)
{
    for (guint i = export->clients->len; i-- > 0;) {
        if (!nbd_client_end_turn(export->clients->pdata[i])) {
            g_ptr_array_remove_index(export->clients, i);
            nbd_listing_leave(&export->listing);
        }
    }
    for (guint i = 0; i < export->clients->len; i++) {
        if (nbd_client_is_held(export->clients->pdata[i]))
            ask_for_turn(export);
    }
    export->budget.has_eased = false;
    if (can_be_freed(export))
        ask_for_turn(export);
}

void nbd_export_set_memory(struct nbd_export *export, size_t memory)
{
    export->budget.limit = memory;
}

unsigned nbd_export_clients(const struct nbd_export *export)
{
    unsigned count = 0;

    for (guint i = 0; i < export->clients->len; i++)
        count += nbd_client_is_active(export->clients->pdata[i]);
    return count;
}

void nbd_export_free(struct nbd_export *export, void (*freed)(void *context), void *context)
{
    nbd_export_withdraw(export, "it is closing");
    nbd_roster_remove(&export->listing);
    export->is_closing = true;
    export->freed = freed;
    export->context = context;
    ask_for_turn(export);
}
