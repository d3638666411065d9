#include "controlplane/volume/nbd/session.h"

#include "controlplane/loop/loop.h"

enum {
    ZEROING_MAX = 4 * VOLUME_ZERO_MAX, /* for one client at once, so that others' writes get by */
    BULK = 64 * 1024, /* from here on a receive for each write costs less than a copy */
};

struct nbd_command {
    struct nbd_session *session;
    struct nbd_request rest; /* the range is what no piece has taken yet */
    enum nbd_error error;
    unsigned submitted; /* pieces that are not done */
    GQueue read;        /* a read's pieces, in order, until they go to the outbox */
    bool needs_flush;
    bool is_streaming; /* its reply has begun */
    bool is_abandoned;
};

struct nbd_piece {
    struct volume_request request;
    struct nbd_command *command;
    GList link;
    size_t cost;
    bool is_done;
};

static void free_piece(struct nbd_session *session, struct nbd_piece *piece)
{
    nbd_share_give(&session->share, piece->cost);
    chunk_unref(piece->request.chunk);
    g_free(piece);
}

/* Lets go of the pieces at the front of a read that are done. */
static void release_read(struct nbd_command *command, bool is_sent)
{
    struct nbd_session *session = command->session;
    struct nbd_piece *piece;

    while ((piece = g_queue_peek_head(&command->read)) && piece->is_done) {
        g_queue_pop_head_link(&command->read);
        if (is_sent)
            nbd_outbox_add_data(&session->outbox, piece->request.chunk, piece->request.length,
                                piece->cost);
        free_piece(session, piece);
    }
}

/* Answers the command if nothing is left to do for it. */
static void settle(struct nbd_command *command)
{
    struct nbd_session *session = command->session;
    bool is_good = !command->error && !command->is_abandoned;

    if (command->submitted > 0 || command == session->current)
        return;
    if (command->needs_flush && is_good) {
        g_queue_push_tail(&session->unflushed, command);
        return;
    }
    if (!command->is_abandoned && !command->is_streaming)
        nbd_outbox_add_header(&session->outbox, command->rest.cookie, command->error);
    release_read(command, is_good);
    nbd_share_give(&session->share, NBD_BOOKKEEPING);
    session->commands--;
    g_free(command);
}

static void on_piece_done(struct volume_request *request, int error)
{
    struct nbd_piece *piece = CONTAINER_OF(request, struct nbd_piece, request);
    struct nbd_command *command = piece->command;
    struct nbd_session *session = command->session;

    piece->is_done = true;
    command->submitted--;
    session->share.budget->has_eased = true;
    if (!command->error)
        command->error = nbd_error_from(error);
    if (request->action == VOLUME_ZERO)
        session->zeroing -= request->length;
    if (request->action != VOLUME_READ)
        free_piece(session, piece);
    settle(command);
}

static struct nbd_piece *new_piece(struct nbd_command *command, enum volume_action action,
                                   size_t cost)
{
    struct nbd_piece *piece = g_new(struct nbd_piece, 1);

    *piece = (struct nbd_piece){
        .request = {.action = action, .done = on_piece_done},
        .command = command,
        .link.data = piece,
        .cost = cost,
    };
    nbd_share_take(&command->session->share, cost);
    return piece;
}

/* The next piece of the command's range. NULL if there is no room for it. */
static struct nbd_piece *cut_piece(struct nbd_command *command, enum volume_action action)
{
    struct nbd_session *session = command->session;
    struct nbd_request *rest = &command->rest;
    bool has_content = action != VOLUME_ZERO;
    uint32_t longest = has_content ? CHUNK_PAYLOAD : VOLUME_ZERO_MAX;
    uint32_t length = MIN(rest->length, longest - rest->offset % longest);
    size_t cost = NBD_BOOKKEEPING + (has_content ? chunk_cost(length + VOLUME_TRAILER) : 0);

    if (!nbd_share_allows(&session->share, cost))
        return NULL;

    struct nbd_piece *piece = new_piece(command, action, cost);
    piece->request.offset = rest->offset;
    piece->request.length = length;
    piece->request.keep_allocated = rest->flags & NBD_CMD_FLAG_NO_HOLE;
    if (has_content)
        piece->request.chunk = chunk_take(session->volume->pool, length + VOLUME_TRAILER);
    rest->offset += length;
    rest->length -= length;
    return piece;
}

static void submit(struct nbd_piece *piece)
{
    const struct nbd_volume *volume = piece->command->session->volume;

    piece->command->submitted++;
    volume->submit(volume->context, &piece->request);
}

/* The steps below return false, through this, when they can go no further. */
static bool pause_for(struct nbd_session *session, enum nbd_session_need need)
{
    session->need = need;
    return false;
}

static bool finish_cutting(struct nbd_session *session)
{
    settle(g_steal_pointer(&session->current));
    return true;
}

static bool begin_command(struct nbd_session *session, struct decoder *input)
{
    struct nbd_request request;

    if (decoder_left(input) < NBD_REQUEST_HEADER)
        return pause_for(session, NBD_NEEDS_INPUT);
    if (!nbd_decode_request(input->at, &request))
        return pause_for(session, NBD_IS_GARBLED);
    if (request.type == NBD_CMD_DISC)
        return pause_for(session, NBD_NEEDS_NOTHING);
    if (!nbd_share_allows(&session->share, NBD_BOOKKEEPING))
        return pause_for(session, NBD_NEEDS_ROOM);

    input->at += NBD_REQUEST_HEADER;
    nbd_share_take(&session->share, NBD_BOOKKEEPING);
    session->commands++;
    session->expects_bulk = request.type == NBD_CMD_WRITE && request.length >= BULK;
    session->current = g_new(struct nbd_command, 1);
    *session->current = (struct nbd_command){
        .session = session,
        .rest = request,
        .error = nbd_check_request(&request, session->size),
        .needs_flush = request.type == NBD_CMD_FLUSH ||
                       (request.type != NBD_CMD_READ && request.flags & NBD_CMD_FLAG_FUA),
    };
    return true;
}

static bool fill_piece(struct nbd_session *session, struct decoder *input)
{
    const struct volume_request *request = &session->filling->request;
    struct chunk *chunk = request->chunk;
    size_t length = MIN(decoder_left(input), request->length - chunk->length);

    decode_raw(input, chunk->data + chunk->length, length);
    chunk->length += length;
    if (chunk->length < request->length)
        return pause_for(session, NBD_NEEDS_INPUT);
    submit(g_steal_pointer(&session->filling));
    return true;
}

/* The bytes of a write that has failed still stand before the next request. */
static bool skip_payload(struct nbd_command *command, struct decoder *input)
{
    size_t length = MIN(decoder_left(input), command->rest.length);

    input->at += length;
    command->rest.length -= length;
    return command->rest.length == 0 || pause_for(command->session, NBD_NEEDS_INPUT);
}

static bool continue_write(struct nbd_command *command, struct decoder *input)
{
    struct nbd_session *session = command->session;

    if (session->filling)
        return fill_piece(session, input);
    if (command->rest.length == 0)
        return finish_cutting(session);
    if (command->error)
        return skip_payload(command, input);
    session->filling = cut_piece(command, VOLUME_WRITE);
    return session->filling || pause_for(session, NBD_NEEDS_ROOM);
}

/*
 * A reply gives its error before its data, so a read is gathered whole where it fits. One that does
 * not fit even alone is sent as it is read, and no other reply may come between.
 */
static void stream_if_stuck(struct nbd_command *command)
{
    struct nbd_session *session = command->session;

    if (command->is_streaming || command->submitted > 0 || session->commands > 1 ||
        !nbd_outbox_is_empty(&session->outbox))
        return;
    command->is_streaming = true;
    nbd_outbox_add_header(&session->outbox, command->rest.cookie, NBD_OK);
    release_read(command, true);
}

static bool continue_read(struct nbd_command *command)
{
    struct nbd_session *session = command->session;

    if (command->is_streaming) {
        if (command->error)
            return pause_for(session, NBD_READ_BROKE);
        release_read(command, true);
        if (command->rest.length == 0 && command->submitted > 0)
            return pause_for(session, NBD_NEEDS_ROOM);
    }
    if (command->rest.length == 0 || command->error)
        return finish_cutting(session);

    struct nbd_piece *piece = cut_piece(command, VOLUME_READ);
    if (!piece) {
        stream_if_stuck(command);
        return pause_for(session, NBD_NEEDS_ROOM);
    }
    g_queue_push_tail_link(&command->read, &piece->link);
    submit(piece);
    return true;
}

static bool continue_zeroing(struct nbd_command *command)
{
    struct nbd_session *session = command->session;
    struct nbd_piece *piece =
        session->zeroing < ZEROING_MAX ? cut_piece(command, VOLUME_ZERO) : NULL;

    if (!piece)
        return pause_for(session, NBD_NEEDS_ROOM);
    session->zeroing += piece->request.length;
    submit(piece);
    return true;
}

static bool step(struct nbd_session *session, struct decoder *input)
{
    struct nbd_command *command = session->current;

    if (!command)
        return begin_command(session, input);
    if (command->rest.type == NBD_CMD_WRITE)
        return continue_write(command, input);
    if (command->rest.type == NBD_CMD_READ)
        return continue_read(command);
    /* A flush and a command that was refused have no range to cut. */
    if (command->rest.length == 0 || command->error)
        return finish_cutting(session);
    return continue_zeroing(command);
}

void nbd_session_advance(struct nbd_session *session, struct decoder *input)
{
    struct nbd_command *command;

    while (session->need != NBD_NEEDS_NOTHING && step(session, input))
        continue;
    /* These cost nothing more: the command's own bookkeeping covers one piece without content. */
    while ((command = g_queue_pop_head(&session->unflushed))) {
        command->needs_flush = false;
        submit(new_piece(command, VOLUME_FLUSH, 0));
    }
}

void nbd_session_end(struct nbd_session *session)
{
    session->need = NBD_NEEDS_NOTHING;
    if (!session->current)
        return;
    session->current->is_abandoned = true;
    finish_cutting(session);
}

struct iovec nbd_session_place(const struct nbd_session *session, size_t *ahead)
{
    bool is_bulk = session->expects_bulk && !(session->current && session->current->error);

    *ahead = is_bulk ? NBD_REQUEST_HEADER : SIZE_MAX;
    if (!session->filling)
        return (struct iovec){0};

    const struct volume_request *request = &session->filling->request;
    struct chunk *chunk = request->chunk;
    return (struct iovec){chunk->data + chunk->length, request->length - chunk->length};
}

void nbd_session_placed(struct nbd_session *session, size_t length)
{
    if (length > 0)
        session->filling->request.chunk->length += length;
}

void nbd_session_init(struct nbd_session *session, const struct nbd_volume *volume,
                      struct nbd_budget *budget, uint64_t size)
{
    *session = (struct nbd_session){
        .volume = volume,
        .size = size,
        .share.budget = budget,
        .outbox.share = &session->share,
    };
}

void nbd_session_clear(struct nbd_session *session)
{
    if (session->filling)
        free_piece(session, session->filling);
    nbd_outbox_clear(&session->outbox);
    g_assert(session->commands == 0 && session->share.used == 0);
}
