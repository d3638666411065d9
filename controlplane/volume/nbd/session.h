/*
 * One client's transmission phase, without its socket: bytes come in, commands are cut into pieces
 * for the volume, and replies go to the outbox.
 */
#pragma once

#include "controlplane/volume/nbd/outbox.h"
#include "controlplane/volume/nbd/server.h"

#include <sys/uio.h>

struct nbd_command;
struct nbd_piece;

enum nbd_session_need {
    NBD_NEEDS_INPUT,
    NBD_NEEDS_ROOM,    /* until the budget has eased */
    NBD_NEEDS_NOTHING, /* it takes no more commands */
    NBD_IS_GARBLED,    /* the client's bytes are not a request */
    NBD_READ_BROKE,    /* a read failed after its reply began: only a cut can say so */
};

struct nbd_session {
    const struct nbd_volume *volume;
    uint64_t size;
    struct nbd_share share;
    struct nbd_outbox outbox;
    enum nbd_session_need need;
    unsigned commands; /* begun and not yet answered */
    GQueue unflushed;  /* commands that lack only their flush */

    struct nbd_command *current; /* the one that is being cut into pieces */
    struct nbd_piece *filling;   /* of a write, while its bytes arrive */
    uint64_t zeroing;            /* bytes */
    bool expects_bulk;
};

void nbd_session_init(struct nbd_session *session, const struct nbd_volume *volume,
                      struct nbd_budget *budget, uint64_t size);
/* No command may be left. */
void nbd_session_clear(struct nbd_session *session);

/* Does all that it can, which may take no input. It is the only call that submits to the volume. */
void nbd_session_advance(struct nbd_session *session, struct decoder *input);
/* Takes no more commands. One that is only partly submitted gets no answer. */
void nbd_session_end(struct nbd_session *session);

/*
 * When it needs input: where the next bytes may go without a copy, which is empty between writes,
 * and how many more are worth reading with them. The place lasts until nbd_session_clear().
 */
struct iovec nbd_session_place(const struct nbd_session *session, size_t *ahead);
void nbd_session_placed(struct nbd_session *session, size_t length);
