/* The replies that a client has not yet been sent. They count in its share until they have left. */
#pragma once

#include "controlplane/volume/nbd/protocol.h"
#include "controlplane/volume/nbd/share.h"

struct nbd_outbox {
    struct nbd_share *share;
    GQueue parts;
    size_t sent; /* of the first part */
};

void nbd_outbox_add_header(struct nbd_outbox *outbox, uint64_t cookie, enum nbd_error error);
/* Takes a reference of its own. */
void nbd_outbox_add_data(struct nbd_outbox *outbox, struct chunk *chunk, size_t length,
                         size_t cost);
/* Never waits. 0 if all has left, -EAGAIN if the socket is full, or another negative errno. */
int nbd_outbox_send(struct nbd_outbox *outbox, int fd);
void nbd_outbox_clear(struct nbd_outbox *outbox);

static inline bool nbd_outbox_is_empty(const struct nbd_outbox *outbox)
{
    return outbox->parts.length == 0;
}
