#include "controlplane/volume/mirror/verification.h"

#include "dataplane/checksum.h"

void mirror_verify(struct mirror_target *target, enum mirror_repair repair,
                   struct mirror_verifier verifier)
{
    if (target->verification) {
        verifier.done(verifier.context, "it is being verified already; wait for that to end");
    } else if (target->phase < PHASE_FINISHING || !copy_is_served(target->mirror)) {
        verifier.done(verifier.context, "the replica is not in sync; verify it once it is");
    } else {
        target->verification = g_new0(struct verification, 1);
        target->verification->verifier = verifier;
        target->verification->repair = repair;
    }
}

void mirror_cancel_verify(struct mirror_target *target)
{
    if (!target->verification)
        return;
    g_free(g_steal_pointer(&target->verification));
    if (target->survey)
        survey_cut_short(target->survey);
}

static void end(struct mirror_target *target, const char *failure)
{
    struct mirror_verifier verifier = target->verification->verifier;

    g_free(g_steal_pointer(&target->verification));
    verifier.done(verifier.context, failure);
}

void verification_abandon(struct mirror_target *target, const char *reason)
{
    if (!target->verification)
        return;

    g_autofree char *failure =
        g_strdup_printf("it was cut short (%s); verify again once the replica is in sync", reason);

    if (target->survey)
        survey_cut_short(target->survey);
    end(target, failure);
}

/* NULL if the survey's own was cancelled. */
static struct verification *verification_of(const struct survey *survey)
{
    struct verification *verification = survey->target->verification;

    return verification && verification->stage == VERIFICATION_COMPARING ? verification : NULL;
}

static void report_range(struct verification *verification)
{
    if (verification->range_length > 0)
        verification->verifier.differs(verification->verifier.context, verification->range_offset,
                                       verification->range_length, verification->range_is_left);
    verification->range_length = 0;
}

static void note_difference(struct verification *verification, uint64_t offset, uint64_t length,
                            bool is_left)
{
    if (verification->range_offset + verification->range_length != offset ||
        verification->range_is_left != is_left) {
        report_range(verification);
        verification->range_offset = offset;
        verification->range_is_left = is_left;
    }
    verification->range_length += length;
}

static bool matches(const struct block_record *record, const uint8_t *block, uint64_t length)
{
    return record->offset + record->length <= length &&
           checksum(0, block + record->offset, record->length) == record->checksum;
}

static bool has_checksum(const struct span *span, unsigned index)
{
    const struct block_record *record = &span->records[index];

    return record->epoch != 0 && !epochs_hide_change(&span->survey->mirror->state.epochs,
                                                     span->block + index, record->epoch);
}

void verification_find_damage(struct span *span, const uint8_t *content)
{
    const struct mirror *mirror = span->survey->mirror;

    for (unsigned i = 0; i < span->blocks; i++) {
        uint32_t at = i * mirror->geometry.block;

        if (has_checksum(span, i) && !matches(&span->records[i], content + at, span->length - at))
            span->damaged |= 1U << i;
    }
}

static void fetch_block(const struct span *span, unsigned index)
{
    uint32_t size = span->survey->mirror->geometry.block;
    uint32_t at = index * size;
    struct span mend = {.kind = SPAN_MEND,
                        .offset = span->offset + at,
                        .length = MIN(size, span->length - at),
                        .block = span->block + index,
                        .blocks = 1,
                        .records = {span->records[index]}};

    spans_add(span->survey, &mend);
}

/* Whether a checksum tells which copy of these bytes of the span is right. */
static bool is_proven(const struct span *span, uint32_t at, uint32_t length)
{
    uint32_t size = span->survey->mirror->geometry.block;
    const struct block_record *record = &span->records[at / size];

    return has_checksum(span, at / size) && at % size >= record->offset &&
           at % size + length <= record->offset + record->length;
}

static bool may_repair(const struct span *span, uint32_t at, uint32_t length)
{
    enum mirror_repair repair = verification_of(span->survey)->repair;

    return repair == REPAIR_FORCED || (repair == REPAIR_PROVEN && is_proven(span, at, length));
}

void verification_judge(struct span *span)
{
    struct verification *verification = verification_of(span->survey);
    struct volume_geometry geometry = span->survey->mirror->geometry;
    unsigned fetched = 0;

    if (!verification) {
        span->differing = 0;
        return;
    }
    for (uint32_t at = 0; at < span->length; at += geometry.piece) {
        uint64_t piece = UINT64_C(1) << (at / geometry.piece);
        unsigned block = 1U << (at / geometry.block);

        if (!(span->differing & piece))
            continue;

        uint32_t length = MIN(geometry.piece, span->length - at);
        bool is_left = !may_repair(span, at, length);

        note_difference(verification, span->offset + at, length, is_left);
        if (is_left)
            span->differing &= ~piece;
        if (!(span->damaged & block))
            continue;
        span->differing &= ~piece;
        if (!(fetched & block))
            fetch_block(span, at / geometry.block);
        fetched |= block;
    }
}

static void note_unmended(const struct survey *survey, uint64_t offset)
{
    struct verification *verification = verification_of(survey);

    if (verification && verification->unmended++ == 0)
        verification->first_unmended = offset;
}

/* What the replica sent is out of date if a client has written to the block since. */
static bool is_still_wanted(struct io *io)
{
    uint64_t block = io->operation.offset / io->mirror->geometry.block;
    struct block_record record = blocks_record(io->mirror, block, 0);

    if (record.epoch == io->run && record.number == io->number)
        return true;
    note_unmended(io->context, io->operation.offset);
    return false;
}

static void mended(struct io *io)
{
    struct survey *survey = io->context;

    survey->mends--;
}

void verification_mend(const struct span *span, struct chunk *content)
{
    struct survey *survey = span->survey;
    const struct block_record *record = &span->records[0];
    const struct verification *verification = verification_of(survey);

    if (!matches(record, content->data, span->length)) {
        note_unmended(survey, span->offset);
        return;
    }

    /* Outside the record's range, the damage may be the replica's. */
    bool is_whole = verification && verification->repair == REPAIR_FORCED;
    uint32_t from = is_whole ? 0 : record->offset;
    struct io *io = io_add_change(survey->mirror, span->offset + from,
                                  is_whole ? span->length : record->length, content->data + from);

    io_hold(io, content);
    io->start = is_still_wanted;
    io->retire = mended;
    io->owner = survey->target;
    io->context = survey;
    io->run = record->epoch;
    io->number = record->number;
    survey->mends++;
    copy_tell(survey->mirror, true,
              "the block at %" PRIu64 " is damaged here, and is taken from %s", span->offset,
              survey->target->name);
}

static void begin(struct mirror_target *target)
{
    struct block_finder all_data = {.watermark = SEQUENCE_MAX,
                                    .end = blocks_in(target->mirror, target->sent.size)};

    target->survey = survey_new(
        target, target->verification->repair == REPAIR_NOTHING ? SURVEY_VERIFY : SURVEY_MEND,
        all_data);
    target->verification->stage = VERIFICATION_COMPARING;
    target->mirror->is_stirred = true;
}

static void follow(struct mirror_target *target, struct verification *verification)
{
    const struct survey *survey = target->survey;
    uint64_t compared = MIN(survey_done_to(survey) * target->mirror->geometry.block, survey->size);

    if (compared > verification->compared_bytes) {
        verification->compared_bytes = compared;
        verification->verifier.progress(verification->verifier.context, compared);
    }
    if (!survey_is_done(survey))
        return;
    report_range(verification);
    verification->stage = VERIFICATION_SETTLING;
    if (verification->repair != REPAIR_NOTHING) {
        verification->replica_settling = target_settle(target, SETTLE_ONLY);
        verification->own_settling = durable_settle(target->mirror);
    }
}

static void conclude(struct mirror_target *target, const struct verification *verification)
{
    g_autofree char *failure = NULL;

    if (verification->unmended > 0)
        failure = g_strdup_printf(
            "%" PRIu64 " of the primary's blocks fail their checksums and could not be mended from "
            "this replica, the first at offset %" PRIu64
            "; they were left alone: repair from another replica, or write them again",
            verification->unmended, verification->first_unmended);
    end(target, failure);
}

void verification_advance(struct mirror_target *target)
{
    struct verification *verification = target->verification;

    if (verification && verification->stage == VERIFICATION_COMPARING)
        follow(target, verification);
    if (target->survey && survey_is_done(target->survey))
        survey_free(g_steal_pointer(&target->survey));
    if (!verification || target->survey)
        return;
    if (verification->stage == VERIFICATION_WAITING)
        begin(target);
    else if (target->heard.settled >= verification->replica_settling &&
             durable_has_settled(target->mirror, verification->own_settling))
        conclude(target, verification);
}
