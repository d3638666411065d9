#include "controlplane/replica/likeness.h"

#include "dataplane/stream.h"

#include <string.h>

enum {
    GROUP_MAX = 64
};

static enum likeness likeness_if(bool same)
{
    return same ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

static enum likeness compare(const struct offer *offer, const struct store_description *own)
{
    struct bytes content = own->content;

    if (!own->error && !own->has_content)
        return LIKENESS_UNKNOWN;
    if (own->error || content.length != offer->attributes.size)
        return LIKENESS_DIFFERENT;
    if (offer->has_content)
        return likeness_if(memcmp(content.data, offer->content.data, content.length) == 0);

    struct proof proof = proof_of(&offer->sum.key, content);

    return likeness_if(memcmp(&proof, &offer->sum.proof, sizeof(proof)) == 0);
}

void likeness_answer(struct steward *steward, struct likeness_question *questions, size_t count)
{
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_CAPACITY);
    struct store_description own[GROUP_MAX];

    for (size_t done; count > 0; questions += done, count -= done) {
        size_t group = MIN(count, GROUP_MAX);
        size_t room = CHUNK_CAPACITY;

        for (size_t i = 0; i < group; i++)
            own[i] = (struct store_description){questions[i].key, questions[i].found,
                                                .want_content = true, .is_fresh = true};
        done = steward->store->calls->describe(steward->store, own, group, buffer->data, &room);
        for (size_t i = 0; i < done; i++) {
            const struct offer *offer = questions[i].offer;

            questions[i].error = likeness_must_wait(own[i].error) ? own[i].error : 0;
            questions[i].answer = compare(offer, &own[i]);
            questions[i].has_same_xattrs =
                !own[i].error && bytes_equal(own[i].xattrs, offer->xattrs);
        }
    }
    chunk_unref(buffer);
}

/* A user who rewrites an object may keep its metadata, so the catalog's word goes first. */
static bool imprint_tells_same(const struct record *held, const struct imprint *imprint,
                               const struct evidence *evidence)
{
    const struct attributes *offered = &evidence->offer->attributes;
    const struct version *version = &evidence->offer->pedigree.version;
    struct edition edition = version_edition(version);

    if (imprint->edition.words[0] == 0 ||
        (imprint->has_same_etag && etag_id(&imprint->etag) != evidence->found.fingerprint.id) ||
        (held->number != 0 && ((held->flags & RECORD_OWN) || overwrite_is_foreign(evidence))))
        return false;
    if (edition_compare(&imprint->edition, &edition) == 0)
        return true;
    if (etag_exists(&offered->object.etag))
        return memcmp(&imprint->etag, &offered->object.etag, sizeof(imprint->etag)) == 0;
    /* A source that has lost its catalog mints the same stamp again: the file's ctime.
     * An object's time is too coarse for that. */
    return !origin_is_leased(&version->origin) && imprint->edition.words[0] == version->stamp &&
           imprint->modified_ns == wrapped_ns(offered->modified);
}

void likeness_of_object(const struct record *held, const struct imprint *imprint,
                        struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;
    const struct object_facts *offered = &offer->attributes.object;
    bool is_of_content = offered->has_md5 || offered->etag.parts > 0;

    /* An object has no holes to get right. */
    if (evidence->likeness == LIKENESS_SAME_BUT_HOLES)
        evidence->likeness = LIKENESS_SAME;
    if (evidence->old_name.likeness == LIKENESS_SAME_BUT_HOLES)
        evidence->old_name.likeness = LIKENESS_SAME;
    if (evidence->found.type == ITEM_ABSENT || evidence->held_is_suspect)
        return;
    if ((is_of_content && etag_id(&offered->etag) == evidence->found.fingerprint.id) ||
        imprint_tells_same(held, imprint, evidence)) {
        evidence->likeness = LIKENESS_SAME;
    } else if ((offer->has_content || is_of_content) &&
               (offer->pedigree.solo || evidence->lineage ||
                version_compare(&evidence->held, &offer->pedigree.parent) == 0) &&
               overwrite_may_replace(evidence)) {
        /* To read it would cost as much as to replace it. */
        evidence->likeness = LIKENESS_DIFFERENT;
    }
}

uint64_t likeness_mark(const struct attributes *offered)
{
    return etag_exists(&offered->object.etag) ? MAX(etag_id(&offered->object.etag), 2) : 0;
}

/* Each new holder of a range offers all of it again. */
void likeness_of_file(struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;
    const struct origin *origin = &offer->pedigree.version.origin;
    uint64_t held = evidence->held_item.fingerprint.details;
    uint64_t offered = likeness_mark(&offer->attributes);

    if (held != 0 && offered != 0 && origin_is_leased(origin) &&
        origins_are_kin(origin, &evidence->held.origin) && !overwrite_is_foreign(evidence))
        evidence->likeness = held == offered ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}
