#include "controlplane/volume/nbd/outbox.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    PARTS_AT_ONCE = 256
};

struct part {
    GList link;
    struct chunk *chunk; /* NULL for a header */
    size_t length;
    size_t cost;
    uint8_t header[NBD_REPLY_HEADER];
};

static struct part *add_part(struct nbd_outbox *outbox, size_t length, size_t cost)
{
    struct part *part = g_new(struct part, 1);

    *part = (struct part){.link.data = part, .length = length, .cost = cost};
    nbd_share_take(outbox->share, cost);
    g_queue_push_tail_link(&outbox->parts, &part->link);
    return part;
}

static void drop_first_part(struct nbd_outbox *outbox)
{
    struct part *part = g_queue_pop_head_link(&outbox->parts)->data;

    nbd_share_give(outbox->share, part->cost);
    chunk_unref(part->chunk);
    g_free(part);
}

void nbd_outbox_add_header(struct nbd_outbox *outbox, uint64_t cookie, enum nbd_error error)
{
    nbd_encode_reply(add_part(outbox, NBD_REPLY_HEADER, NBD_BOOKKEEPING)->header, cookie, error);
}

void nbd_outbox_add_data(struct nbd_outbox *outbox, struct chunk *chunk, size_t length, size_t cost)
{
    add_part(outbox, length, cost)->chunk = chunk_ref(chunk);
}

static size_t gather(const struct nbd_outbox *outbox, struct iovec vectors[PARTS_AT_ONCE])
{
    size_t count = 0;
    size_t sent = outbox->sent;

    for (GList *link = outbox->parts.head; link && count < PARTS_AT_ONCE; link = link->next) {
        struct part *part = link->data;
        uint8_t *bytes = part->chunk ? part->chunk->data : part->header;

        vectors[count++] = (struct iovec){bytes + sent, part->length - sent};
        sent = 0;
    }
    return count;
}

static void drop_sent(struct nbd_outbox *outbox, size_t length)
{
    outbox->sent += length;
    while (outbox->sent > 0) {
        const struct part *part = g_queue_peek_head(&outbox->parts);

        if (outbox->sent < part->length)
            return;
        outbox->sent -= part->length;
        drop_first_part(outbox);
    }
}

int nbd_outbox_send(struct nbd_outbox *outbox, int fd)
{
    struct iovec vectors[PARTS_AT_ONCE];

    while (!nbd_outbox_is_empty(outbox)) {
        const struct msghdr message = {.msg_iov = vectors, .msg_iovlen = gather(outbox, vectors)};
        ssize_t length = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (length < 0)
            return -errno;
        drop_sent(outbox, (size_t)length);
    }
    return 0;
}

void nbd_outbox_clear(struct nbd_outbox *outbox)
{
    while (!nbd_outbox_is_empty(outbox))
        drop_first_part(outbox);
    outbox->sent = 0;
}
