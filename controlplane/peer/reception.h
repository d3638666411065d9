/* Listens on TCP, and holds callers until they have proved a trusted key and sent their hello. */
#pragma once

#include "controlplane/peer/handshake.h"

enum {
    /* One more caller displaces the oldest from the origin that has the most. */
    RECEPTION_CALLERS_MAX = 256,
};

struct reception_events {
    struct tls_pin pin;
    /* Returns whether the callee took the handshake. If not, it waits until its caller gives up. */
    bool (*greeted)(void *context, struct handshake *handshake);
    /* The holder of a trusted key was refused. */
    void (*peer_refused)(void *context, const struct public_key *key, const char *reason);
    /* Someone dialled and one end refused the other's key. Runs no more often than it is logged. */
    void (*stranger_refused)(void *context, const char *reason);
    void *context;
};

struct reception;

/* Listens at the site's address, and writes back the port if it was left to the kernel. */
struct reception *reception_new(struct local_site *site, const struct reception_events *events,
                                GError **error);
/* Takes NULL. */
void reception_free(struct reception *reception);

/* Ends every handshake that is under way. */
void reception_drop_callers(struct reception *reception);

/* Lifts the limit on reports once, so that whoever changed the peers soon sees what came of it. */
void reception_report_anew(struct reception *reception);
