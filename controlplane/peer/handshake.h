/*
 * One TCP connection between two sites: connect, TLS, a hello each way, and then silence for as
 * long as the link lasts. Events never run inside a call made here, and may free the handshake.
 */
#pragma once

#include "controlplane/peer/hello.h"
#include "controlplane/peer/local_site.h"
#include "crypto/tls.h"

/* In the order of how much each tells an operator. */
enum handshake_end {
    HANDSHAKE_UNREACHABLE,
    HANDSHAKE_CLOSED,
    HANDSHAKE_TIMED_OUT,
    HANDSHAKE_FOREIGN, /* not Spate's TLS, or not a hello */
    HANDSHAKE_THEIR_KEY_REFUSED,
    HANDSHAKE_OUR_KEY_REFUSED,
    HANDSHAKE_OTHER_VERSION,
};

struct handshake;

struct handshake_events {
    struct tls_pin pin;
    /* The other end has proved a trusted key and sent its hello. */
    void (*greeted)(void *context, struct handshake *handshake);
    /* Free the handshake now, or make it linger. Refusals are counted already. */
    void (*ended)(void *context, struct handshake *handshake, enum handshake_end end);
    void *context;
};

struct handshake_facts {
    bool dialled;
    struct sockaddr_storage address;
    struct public_key key; /* that the other end presented; proved only if it has greeted */
    struct hello ours;     /* version 0 until sent */
    struct hello theirs;
    int connect_error; /* the errno of HANDSHAKE_UNREACHABLE */
    bool severed;      /* after the link started, TCP was reset or timed out, and was not closed */
};

/* Sends its hello as soon as TLS allows. */
struct handshake *handshake_dial(struct local_site *site, const struct sockaddr_storage *address,
                                 const struct handshake_events *events);

/* Takes over the non-blocking socket. Sends no hello before handshake_start_link(). */
struct handshake *handshake_accept(struct local_site *site, int socket,
                                   const struct sockaddr_storage *address,
                                   const struct handshake_events *events);

/* Closes the connection. Takes NULL. */
void handshake_free(struct handshake *handshake);

const struct handshake_facts *handshake_facts(const struct handshake *handshake);

/*
 * After `greeted`: gives the data plane its link to `peer`, answers if the other end dialled, and
 * from then on reports only the end of the connection, to `events`. False if it could not.
 */
bool handshake_start_link(struct handshake *handshake, const char *peer,
                          const struct handshake_events *events);

/*
 * After `ended`: waits for the other end to close, since closing first would reset the connection
 * and could lose the words that say why. `ended` runs once more, with HANDSHAKE_CLOSED.
 */
void handshake_linger(struct handshake *handshake);

/* Where the other end's first core takes datagrams, once it has greeted. */
struct sockaddr_storage handshake_data_address(const struct handshake *handshake);
