#include "controlplane/volume/mirror/holders.h"
#include "controlplane/volume/mirror/targets.h"

#include <errno.h>

struct client_read {
    struct disk_operation operation;
    struct mirror *mirror;
    struct volume_request *request;
    GList link;
};

struct client_flush {
    struct volume_request *request;
    uint64_t covers;
};

void mirror_submit(struct mirror *mirror, struct volume_request *request)
{
    g_queue_push_tail(&mirror->clients.submitted, request);
    mirror->is_stirred = true;
}

void mirror_set_min_copies(struct mirror *mirror, unsigned copies)
{
    mirror->clients.min_copies = copies;
}

bool clients_lack_copies(const struct mirror *mirror)
{
    return targets_copies_in_sync(mirror) < mirror->clients.min_copies;
}

static int refusal(const struct mirror *mirror)
{
    if (!mirror->error)
        return -ESHUTDOWN;
    return mirror->error == -ENOSPC || mirror->error == -EDQUOT ? -ENOSPC : -EIO;
}

static void read_done(struct disk_operation *operation, int error)
{
    struct client_read *read = (struct client_read *)operation;
    struct mirror *mirror = read->mirror;
    struct volume_request *request = read->request;
    bool worked = copy_end_operation(mirror, operation, error);

    g_queue_unlink(&mirror->clients.reads, &read->link);
    g_free(read);
    request->done(request, worked ? 0 : refusal(mirror));
}

/* Every write that was answered is in the image, so a read need not queue behind the others. */
static void take_read(struct mirror *mirror, struct volume_request *request)
{
    struct client_read *read = g_new(struct client_read, 1);

    *read = (struct client_read){.operation = {.action = DISK_READ,
                                               .offset = request->offset,
                                               .length = request->length,
                                               .data = request->chunk->data,
                                               .done = read_done},
                                 .mirror = mirror,
                                 .request = request,
                                 .link.data = read};
    g_queue_push_tail_link(&mirror->clients.reads, &read->link);
    copy_begin_operation(mirror, &read->operation);
}

static void take_flush(struct mirror *mirror, struct volume_request *request)
{
    struct clients *clients = &mirror->clients;
    struct client_flush *flush = g_new(struct client_flush, 1);

    *flush = (struct client_flush){request, clients->answered};
    g_queue_push_tail(&clients->flushes, flush);
    clients->flush_wanted = flush->covers;
    durable_flush(mirror, flush->covers);
}

static struct chunk *describe(struct mirror *mirror, const struct numbered_write *write)
{
    if (!write->chunk)
        return NOTE_OF(mirror->host.pool, NOTE_ZERO, write->sequence, write->offset, write->length,
                       write->keep_allocated);

    struct note_draft draft = note_draft_after(write->chunk, write->length, VOLUME_TRAILER);

    encode_number(&draft.fields, write->sequence);
    encode_number(&draft.fields, write->offset);
    return chunk_ref(note_seal(&draft, NOTE_WRITE));
}

static void number_write(struct mirror *mirror, struct volume_request *request)
{
    bool is_zero = request->action == VOLUME_ZERO;
    struct numbered_write write = {.run = epochs_last(&mirror->state.epochs).run,
                                   .sequence = ++mirror->sequence,
                                   .offset = request->offset,
                                   .length = request->length,
                                   .chunk = is_zero ? NULL : request->chunk,
                                   .keep_allocated = is_zero && request->keep_allocated};

    lag_note_write(mirror, request->length);
    targets_send_write(mirror, describe(mirror, &write));
    blocks_write(mirror, &write);
    g_queue_push_tail(&mirror->clients.writes, request);
}

static bool is_in_range(const struct mirror *mirror, const struct volume_request *request)
{
    uint32_t longest = request->action == VOLUME_ZERO ? VOLUME_ZERO_MAX : CHUNK_PAYLOAD;
    uint64_t size = mirror->stored.size;

    return request->length > 0 && request->length <= longest && request->offset <= size &&
           request->length <= size - request->offset;
}

static void take(struct mirror *mirror, struct volume_request *request)
{
    if (!copy_is_served(mirror))
        request->done(request, refusal(mirror));
    else if (request->action == VOLUME_FLUSH)
        take_flush(mirror, request);
    else if (!is_in_range(mirror, request))
        request->done(request, -EINVAL);
    else if (request->action == VOLUME_READ)
        take_read(mirror, request);
    else
        g_queue_push_tail(&mirror->clients.waiting, request);
}

/* A primary that is being demoted still answers what it has taken, if it can. */
static bool can_answer(const struct mirror *mirror)
{
    if (mirror->error || mirror->is_closing || mirror->state.is_fenced)
        return false;
    return !mirror->is_withdrawn || !clients_lack_copies(mirror);
}

void clients_take(struct mirror *mirror)
{
    struct clients *clients = &mirror->clients;

    for (unsigned count = clients->submitted.length; count > 0; count--) {
        take(mirror, g_queue_pop_head(&clients->submitted));
        mirror->is_stirred |= clients->flushes.length > 0;
    }
    if (clients->waiting.length > 0 && can_answer(mirror) && !clients_lack_copies(mirror) &&
        !targets_hold_back_writes(mirror))
        while (clients->waiting.length > 0)
            number_write(mirror, g_queue_pop_head(&clients->waiting));
    targets_send_flush(mirror);
}

static void answer_first_flush(struct clients *clients, int error)
{
    struct client_flush *flush = g_queue_pop_head(&clients->flushes);
    struct volume_request *request = flush->request;

    g_free(flush);
    request->done(request, error);
}

static void fail_all(struct mirror *mirror)
{
    struct clients *clients = &mirror->clients;
    struct volume_request *request;

    while ((request = g_queue_pop_head(&clients->writes)))
        request->done(request, refusal(mirror));
    while ((request = g_queue_pop_head(&clients->waiting)))
        request->done(request, refusal(mirror));
    while (clients->flushes.length > 0)
        answer_first_flush(clients, refusal(mirror));
}

static void answer_writes(struct mirror *mirror)
{
    struct clients *clients = &mirror->clients;
    uint64_t everywhere = MIN(mirror->durable.now.applied, targets_reached(mirror).applied);

    while (clients->writes.length > 0 && clients->answered < everywhere) {
        struct volume_request *request = g_queue_pop_head(&clients->writes);

        clients->answered++;
        request->done(request, 0);
    }
}

static void raise_flushed(struct mirror *mirror, uint64_t sequence)
{
    mirror->state.flushed = sequence;
    mirror->state.flushed_run = epochs_last(&mirror->state.epochs).run;
}

static void answer_flushes(struct mirror *mirror)
{
    struct clients *clients = &mirror->clients;
    uint64_t everywhere = MIN(mirror->durable.flushed, targets_reached(mirror).flushed);
    const struct client_flush *flush;

    if (copy_state_counts_flushes(&mirror->state))
        everywhere = MIN(everywhere, mirror->stored.flushed);
    while ((flush = g_queue_peek_head(&clients->flushes)) && flush->covers <= everywhere) {
        if (flush->covers > mirror->state.flushed)
            raise_flushed(mirror, flush->covers);
        if (flush->covers > clients->flushed) {
            clients->flushed = flush->covers;
            clients->flushed_run = mirror->state.flushed_run;
        }
        answer_first_flush(clients, 0);
    }
}

/* Beside the sync, so that a flush takes no longer for it. */
static void store_flush_bound(struct mirror *mirror)
{
    if (!copy_state_counts_flushes(&mirror->state) ||
        mirror->state.flushed >= mirror->clients.flush_wanted)
        return;
    raise_flushed(mirror, mirror->clients.flush_wanted);
    durable_change_state(mirror);
}

static void answer_if_held(struct mirror *mirror)
{
    struct clients *clients = &mirror->clients;
    const struct client_flush *flush;

    /* These ask for nothing that an earlier one has not done. */
    while ((flush = g_queue_peek_head(&clients->flushes)) && flush->covers <= clients->flushed)
        answer_first_flush(clients, 0);
    if (clients->writes.length + clients->flushes.length == 0)
        return;
    if (clients_lack_copies(mirror))
        return;
    holders_put_out_absent(mirror);
    store_flush_bound(mirror);
    if (!durable_is_stored(mirror, clients->holders_change))
        return;
    answer_writes(mirror);
    answer_flushes(mirror);
}

bool clients_are_answered(const struct mirror *mirror)
{
    const struct clients *clients = &mirror->clients;

    return clients->waiting.length + clients->writes.length + clients->flushes.length == 0;
}

void clients_answer(struct mirror *mirror)
{
    if (clients_are_answered(mirror))
        return;
    if (can_answer(mirror))
        answer_if_held(mirror);
    else
        fail_all(mirror);
}

void clients_count_flushes_exactly(struct mirror *mirror)
{
    mirror->state.flushed = mirror->clients.flushed;
    mirror->state.flushed_run = mirror->clients.flushed_run;
}

void clients_destroy(struct clients *clients)
{
    GList *link;

    g_queue_clear(&clients->submitted);
    g_queue_clear(&clients->waiting);
    g_queue_clear(&clients->writes);
    g_queue_clear_full(&clients->flushes, g_free);
    while ((link = g_queue_pop_head_link(&clients->reads)))
        g_free(link->data);
}
