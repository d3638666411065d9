/* The exports as the control thread sees them. All calls are safe on any thread. */
#pragma once

#include "controlplane/volume/nbd/protocol.h"

struct nbd_server;

struct nbd_roster {
    GMutex lock;
    GQueue listings;
};

struct nbd_listing {
    char *name;
    /* On the control thread, with a seat taken and the handshake over. Takes the socket. */
    void (*admit)(struct nbd_listing *listing, int fd, uint64_t size);

    /* The rest is under the roster's lock. */
    struct nbd_roster *roster;
    uint64_t size;
    char *refusal; /* NULL while it is served */
    unsigned seats_taken;
};

struct nbd_roster *nbd_server_roster(struct nbd_server *server);

void nbd_roster_add(struct nbd_roster *roster, struct nbd_listing *listing);
/* The listing must live on until no seat is taken. */
void nbd_roster_remove(struct nbd_listing *listing);

/* As in struct nbd_catalog. If `seat` is not NULL, success takes a seat in the listing put there.
 */
char **nbd_roster_list(struct nbd_roster *roster);
uint32_t nbd_roster_find(struct nbd_roster *roster, const char *name, struct nbd_listing **seat,
                         uint64_t *size, char **reason);

/* It is served if `refusal` is NULL. */
void nbd_listing_set(struct nbd_listing *listing, uint64_t size, const char *refusal);
void nbd_listing_leave(struct nbd_listing *listing);
bool nbd_listing_is_empty(struct nbd_listing *listing);
