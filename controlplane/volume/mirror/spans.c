#include "controlplane/volume/mirror/repair_note.h"
#include "controlplane/volume/mirror/survey.h"
#include "controlplane/volume/mirror/verification.h"

enum {
    DECIDING_MAX = 4096,
    /* A verify asks for less at once, since clients' writes queue behind what it asks. */
    ASKED_MAX = 512,
    ASKED_MAX_IN_SYNC = 64,
    READING_MAX = 16 * CHUNK_CAPACITY,
};

static void free_span(void *data)
{
    struct span *span = data;

    chunk_queue_clear(&span->behind);
    g_free(span->sums);
    g_free(span);
}

void spans_destroy(struct spans *spans)
{
    struct span *span;

    while ((span = g_queue_pop_head(&spans->asked)))
        if (span->kind == SPAN_MEND)
            free_span(span);
    g_queue_clear_full(&spans->deciding, free_span);
    g_queue_clear_full(&spans->copying, free_span);
}

static void finish(struct span *span)
{
    survey_count_checked(span->survey, span->block, span->blocks);
    span->survey->mirror->is_stirred = true;
    free_span(span);
}

bool spans_have_room(const struct survey *survey)
{
    const struct spans *spans = &survey->spans;
    unsigned asked_max = survey->purpose == SURVEY_RECOVER ? ASKED_MAX : ASKED_MAX_IN_SYNC;

    return spans->deciding.length < DECIDING_MAX && spans->asked.length < asked_max &&
           spans->hashing_cost < READING_MAX;
}

uint64_t spans_first_open(const struct spans *spans)
{
    const GList *oldest = spans->copying.head ? spans->copying.head : spans->deciding.head;

    return oldest ? ((const struct span *)oldest->data)->block : DISK_NONE;
}

static bool take_records(struct io *io)
{
    struct span *span = io->context;

    for (unsigned i = 0; i < span->blocks; i++)
        span->records[i] = blocks_record(io->mirror, span->block + i, io->number);
    return true;
}

static void read_span(struct span *span, size_t spare, void (*retire)(struct io *io))
{
    struct mirror *mirror = span->survey->mirror;
    struct io *io = io_add_read(mirror, span->offset, span->length, spare);

    io->start = take_records;
    io->retire = retire;
    io->owner = span->survey->target;
    io->context = span;
    io->number = mirror->sequence;
}

/* Either copy's may come first. */
static void take_sums(struct span *span, const void *sums)
{
    unsigned pieces = blocks_pieces_in(span->survey->mirror, span->length);

    if (--span->awaited > 0) {
        span->sums = g_memdup2(sums, pieces * sizeof(struct sha256));
        return;
    }
    for (unsigned i = 0; i < pieces; i++)
        if (memcmp(&span->sums[i], (const struct sha256 *)sums + i, sizeof(struct sha256)) != 0)
            span->differing |= UINT64_C(1) << i;
    g_free(g_steal_pointer(&span->sums));
}

static void hash_own(struct io *io)
{
    struct span *span = io->context;
    struct sha256 sums[SPAN_PIECES_MAX];

    span->survey->spans.hashing_cost -= chunk_cost(span->length);
    blocks_hash(io->mirror, io->chunk->data, span->length, sums);
    take_sums(span, sums);
    if (span->survey->purpose == SURVEY_MEND)
        verification_find_damage(span, io->chunk->data);
}

static void ask(struct span *span, enum note_type question)
{
    struct survey *survey = span->survey;

    span->awaited++;
    g_queue_push_tail(&survey->spans.asked, span);
    target_send(survey->target,
                NOTE_OF(survey->mirror->host.pool, question, span->offset, span->length));
}

void spans_add(struct survey *survey, const struct span *wanted)
{
    struct span *span = g_memdup2(wanted, sizeof(*wanted));

    span->survey = survey;
    if (span->kind == SPAN_MEND) {
        ask(span, NOTE_FETCH);
        return;
    }
    g_queue_push_tail(&survey->spans.deciding, span);
    if (span->kind == SPAN_COMPARE) {
        ask(span, NOTE_HASH);
        span->awaited++;
        survey->spans.hashing_cost += chunk_cost(span->length);
        read_span(span, 0, hash_own);
    } else if (span->kind == SPAN_CHECK) {
        ask(span, NOTE_CHECK);
    } else {
        span->differing = UINT64_MAX;
    }
}

static size_t answer_length(const struct span *span)
{
    if (span->kind == SPAN_COMPARE)
        return blocks_pieces_in(span->survey->mirror, span->length) * sizeof(struct sha256);
    return span->kind == SPAN_CHECK ? sizeof(uint64_t) : span->length;
}

bool spans_hear_answer(struct survey *survey, struct note *note)
{
    struct span *span = g_queue_peek_head(&survey->spans.asked);
    struct decoder data = decoder_over(note->chunk->data, note->data_length);

    if (!span || !note_is_read(note) || note->data_length != answer_length(span))
        return false;
    g_queue_pop_head(&survey->spans.asked);
    if (span->kind == SPAN_COMPARE) {
        take_sums(span, note->chunk->data);
    } else if (span->kind == SPAN_CHECK) {
        span->awaited--;
        span->differing = decode_word(&data) == span->records[0].checksum ? 0 : UINT64_MAX;
    } else {
        verification_mend(span, note->chunk);
        free_span(span);
    }
    return true;
}

/* A survey's own questions are no reason to drop the replica. */
static size_t lag_cost(const struct chunk *message)
{
    return chunk_cost(message->length) - note_upkeep(message);
}

bool spans_hold_back(struct spans *spans, struct chunk *message)
{
    struct span *last = g_queue_peek_tail(&spans->copying);

    if (!last)
        return false;
    spans->held_cost += lag_cost(message);
    chunk_queue_push(&last->behind, message);
    return true;
}

static bool has_records_to_send(const struct span *span)
{
    for (unsigned i = 0; i < span->blocks; i++)
        if (span->records[i].sequence > 0)
            return true;
    return span->replaces_records;
}

static size_t copy_cost(const struct span *span)
{
    return chunk_cost(span->differing ? span->length + REPAIR_NOTE_SPARE : REPAIR_NOTE_SPARE);
}

static void send_repair(struct io *io)
{
    struct span *span = io->context;
    struct survey *survey = span->survey;
    struct spans *spans = &survey->spans;
    uint64_t repaired;
    struct chunk *message =
        repair_note_write(io->mirror, span, g_steal_pointer(&io->chunk), &repaired);

    g_queue_pop_head(&spans->copying);
    spans->copying_cost -= copy_cost(span);
    survey->target->status.repaired_bytes += repaired;
    if (repaired > 0 || has_records_to_send(span))
        target_transmit(survey->target, message);
    else
        chunk_unref(message);
    while ((message = chunk_queue_pop(&span->behind))) {
        spans->held_cost -= lag_cost(message);
        target_transmit(survey->target, message);
    }
    finish(span);
}

static void copy(struct span *span)
{
    struct spans *spans = &span->survey->spans;

    g_queue_push_tail(&spans->copying, span);
    spans->copying_cost += copy_cost(span);
    /* Where nothing differs, it only takes the records. */
    if (!span->differing)
        span->length = 0;
    read_span(span, REPAIR_NOTE_SPARE, send_repair);
}

static bool may_copy(struct survey *survey, size_t cost)
{
    struct mirror_target *target = survey->target;
    const struct mirror_host *host = &survey->mirror->host;
    size_t reading = survey->spans.copying_cost;
    size_t under_way = reading + (target->sent.upkeep - target->heard.upkeep);

    if (reading >= READING_MAX)
        return false;
    if (host->room(target->line) >= reading + cost)
        return true;

    /*
     * Writes ignore the window, and would starve the repairs. These get a small share: with a
     * large one, writes that the line could carry would fall behind until it is dropped.
     */
    size_t backlog = host->backlog(target->line);

    if ((under_way == 0 || under_way + cost <= backlog / 16) && backlog / 2 <= host->backlog_max)
        return true;
    if (reading == 0 && !target->wants_room) {
        target->wants_room = true;
        host->want_room(target->line, cost);
    }
    return false;
}

static bool needs_repair(const struct span *span)
{
    if (span->survey->purpose != SURVEY_RECOVER)
        return span->survey->purpose == SURVEY_MEND && span->differing;
    return span->differing || (span->kind == SPAN_COMPARE && has_records_to_send(span));
}

void spans_advance(struct survey *survey)
{
    struct span *span;

    while ((span = g_queue_peek_head(&survey->spans.deciding)) && span->awaited == 0) {
        if (needs_repair(span) && !may_copy(survey, copy_cost(span)))
            return;
        g_queue_pop_head(&survey->spans.deciding);
        survey->mirror->is_stirred = true;
        if (survey->purpose != SURVEY_RECOVER)
            verification_judge(span);
        if (needs_repair(span))
            copy(span);
        else
            finish(span);
    }
}
