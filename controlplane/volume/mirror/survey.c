#include "controlplane/volume/mirror/survey.h"

enum {
    REPORT_EVERY_BLOCKS = 1024
};

struct listed {
    uint64_t block;
    enum listed_as as;
    uint64_t epoch;
    uint64_t number;
};

struct survey *survey_new(struct mirror_target *target, enum survey_purpose purpose,
                          struct block_finder candidates)
{
    struct survey *survey = g_new0(struct survey, 1);

    survey->mirror = target->mirror;
    survey->target = target;
    survey->purpose = purpose;
    survey->size = target->sent.size;
    survey->began_after = target->mirror->sequence;
    survey->own = candidates;
    survey->listed = g_array_new(false, false, sizeof(struct listed));
    return survey;
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    spans_destroy(&survey->spans);
    g_array_unref(survey->listed);
    g_free(survey);
}

static void ask_for_candidates(struct survey *survey)
{
    const struct block_finder *own = &survey->own;

    if (survey->is_listing || survey->listed_to == own->end || survey->cursor == own->end ||
        survey->listed->len - survey->listed_taken > LISTED_MAX)
        return;
    survey->is_listing = true;
    target_send(survey->target, NOTE_OF(survey->mirror->host.pool, NOTE_LIST, survey->listed_to,
                                        own->end, own->watermark, own->unknown_from));
}

bool survey_hear_candidates(struct survey *survey, struct note *note)
{
    struct decoder data = decoder_over(note->chunk->data, note->data_length);
    struct decoder *in = &note->fields;
    uint64_t end = decode_word(&data);
    uint64_t next = survey->listed_to;

    if (!survey->is_listing || note->data_length != sizeof(end) || end <= next ||
        end > survey->own.end)
        return false;
    g_array_remove_range(survey->listed, 0, survey->listed_taken);
    survey->listed_taken = 0;
    for (unsigned count = 0; count < LISTED_MAX && next < end && decoder_has_more(in); count++) {
        struct listed listed = {.block = next + decode_at_most(in, end - next - 1)};

        listed.as = decode_at_most(in, LISTED_CHANGED);
        if (listed.as == LISTED_ONCE) {
            listed.epoch = decode_word(in);
            listed.number = decode_number(in);
        }
        g_array_append_val(survey->listed, listed);
        next = listed.block + 1;
    }
    survey->listed_to = end;
    survey->is_listing = false;
    return note_is_read(note);
}

static uint64_t bytes_in(const struct survey *survey, uint64_t block, unsigned blocks)
{
    uint64_t size = survey->mirror->geometry.block;

    return MIN(blocks * size, survey->size - block * size);
}

void survey_count_checked(struct survey *survey, uint64_t block, unsigned blocks)
{
    if (survey->purpose == SURVEY_RECOVER)
        survey->target->status.checked_bytes += bytes_in(survey, block, blocks);
}

/* `listed` is NULL unless the block is one of the replica's candidates. False if it is whole. */
static bool plan(const struct survey *survey, uint64_t block, const struct listed *listed,
                 struct span *span)
{
    const struct mirror *mirror = survey->mirror;

    *span = (struct span){.kind = SPAN_COMPARE,
                          .offset = block * mirror->geometry.block,
                          .length = bytes_in(survey, block, 1),
                          .block = block,
                          .blocks = 1,
                          .replaces_records = listed && listed->as != LISTED_DATA};
    if (survey->purpose != SURVEY_RECOVER)
        return true;
    if (block >= survey->own.unknown_from) {
        span->kind = listed ? SPAN_COMPARE : SPAN_FILL;
        return true;
    }

    struct block_record record = blocks_record(mirror, block, SEQUENCE_MAX);

    if (!blocks_written_once(&record, survey->own.watermark))
        return true;
    if (listed && (listed->epoch != record.epoch || listed->number != record.number))
        return true;
    if (record.sequence > survey->began_after)
        return false;
    if (record.offset + record.length > span->length)
        return true;
    span->kind = listed ? SPAN_CHECK : SPAN_COPY;
    span->offset += record.offset;
    span->length = record.length;
    span->records[0] = record;
    return true;
}

static bool join(const struct mirror *mirror, struct span *span, const struct span *next)
{
    uint64_t longest =
        MIN((uint64_t)CHUNK_PAYLOAD, (uint64_t)SPAN_PIECES_MAX * mirror->geometry.piece);

    if (span->kind != next->kind || span->kind == SPAN_CHECK || span->blocks == SPAN_BLOCKS_MAX ||
        span->offset + span->length != next->offset || span->length + next->length > longest ||
        next->offset % mirror->geometry.region == 0)
        return false;
    span->length += next->length;
    span->blocks++;
    span->replaces_records |= next->replaces_records;
    return true;
}

/* Moves the cursor to the next candidate of either copy. False if none is known yet. */
static bool find_next(struct survey *survey, const struct listed **listed)
{
    uint64_t block = blocks_find(survey->mirror, &survey->own, survey->cursor);

    *listed = NULL;
    if (survey->listed_taken < survey->listed->len) {
        const struct listed *first =
            &g_array_index(survey->listed, struct listed, survey->listed_taken);

        if (first->block <= block) {
            block = first->block;
            *listed = first;
        }
    }
    survey->cursor = MIN(block, survey->listed_to);
    return block < survey->listed_to;
}

static void take_up_candidates(struct survey *survey)
{
    struct span span = {0};
    const struct listed *listed;

    while (survey->cursor < survey->own.end && find_next(survey, &listed)) {
        struct span next;

        if (plan(survey, survey->cursor, listed, &next)) {
            if (span.blocks == 0 || !join(survey->mirror, &span, &next)) {
                if (span.blocks > 0)
                    spans_add(survey, &span);
                if (!spans_have_room(survey))
                    return;
                span = next;
            }
            if (survey->purpose == SURVEY_RECOVER)
                survey->target->status.candidate_bytes += bytes_in(survey, survey->cursor, 1);
        }
        survey->listed_taken += listed != NULL;
        survey->cursor++;
    }
    if (span.blocks > 0)
        spans_add(survey, &span);
}

uint64_t survey_done_to(const struct survey *survey)
{
    uint64_t open = spans_first_open(&survey->spans);

    return MIN(open, survey->cursor);
}

bool survey_awaits_answer(const struct survey *survey)
{
    return survey->is_listing || survey->spans.asked.length > 0;
}

bool survey_is_done(const struct survey *survey)
{
    return survey_done_to(survey) == survey->own.end && !survey_awaits_answer(survey) &&
           survey->mends == 0;
}

void survey_cut_short(struct survey *survey)
{
    survey->cursor = survey->own.end;
}

/* The replica shows it in its status, and an interrupted first copy goes on from there. */
static void report_progress(struct survey *survey)
{
    struct mirror *mirror = survey->mirror;
    const struct copy_status *status = &survey->target->status;
    uint64_t news = status->checked_bytes - survey->reported_bytes;

    if (news == 0 || (news < (uint64_t)REPORT_EVERY_BLOCKS * mirror->geometry.block &&
                      survey->reported_at == mirror->now && !survey_is_done(survey)))
        return;
    survey->reported_bytes = status->checked_bytes;
    survey->reported_at = mirror->now;
    target_send(survey->target,
                NOTE_OF(mirror->host.pool, NOTE_PROGRESS, survey_done_to(survey),
                        status->candidate_bytes, status->checked_bytes, status->repaired_bytes));
}

void survey_advance(struct survey *survey)
{
    /* Before that, a write that the replica was not sent may have no record or data yet. */
    if (survey->mirror->durable.now.applied >= survey->began_after && spans_have_room(survey))
        take_up_candidates(survey);
    ask_for_candidates(survey);
    spans_advance(survey);
    if (survey->purpose == SURVEY_RECOVER)
        report_progress(survey);
}
