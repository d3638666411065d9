/* Fixed newstyle negotiation, as a function from the client's bytes to the server's. */
#pragma once

#include "controlplane/volume/nbd/protocol.h"

struct nbd_catalog {
    /* The names of the volumes that are served. The caller g_strfreev()s them. */
    char **(*list)(void *context);
    /*
     * NBD_REP_ACK and the volume's size, or an NBD_REP_ERR_* and a reason that the caller
     * g_free()s. With `is_chosen`, success ends the handshake.
     */
    uint32_t (*find)(void *context, const char *name, bool is_chosen, uint64_t *size,
                     char **reason);
    void *context;
};

enum nbd_handshake_phase {
    NBD_AWAITS_FLAGS,
    NBD_AWAITS_OPTION,
    NBD_AWAITS_OPTION_DATA,
    NBD_HAS_CHOSEN,
    NBD_HAS_ENDED, /* the connection is to be closed, after what `output` holds */
};

struct nbd_handshake {
    struct nbd_catalog catalog;
    enum nbd_handshake_phase phase;
    GByteArray *output; /* for the caller to send and empty */
    char *fault;        /* why it ended, if the protocol has no way to tell the client */
    uint64_t size;      /* of the volume that was chosen */

    uint32_t client_flags;
    uint32_t option;
    uint32_t length; /* of what the phase awaits */
    uint32_t received;
    uint8_t input[NBD_OPTION_MAX]; /* more than this is counted and dropped */
};

/* Puts the greeting in `output`. */
void nbd_handshake_init(struct nbd_handshake *handshake, struct nbd_catalog catalog);
void nbd_handshake_clear(struct nbd_handshake *handshake);

/* The most that it takes next, so that no request is read with the last option. 0 at the end. */
size_t nbd_handshake_wants(const struct nbd_handshake *handshake);
void nbd_handshake_take(struct nbd_handshake *handshake, const uint8_t *bytes, size_t length);
