/* Each op as a compare-and-swap: by a condition where the server takes one, else by a look. */
#include "controlplane/store/s3/commit.h"

#include "controlplane/store/s3/copy.h"
#include "controlplane/store/s3/term.h"
#include "controlplane/store/s3/upload.h"
#include "controlplane/store/s3/writes.h"

#include <errno.h>

bool commit_is_imprinted(const struct object *object, const struct store_op *op)
{
    return object->item.type == ITEM_FILE &&
           edition_compare(&op->edition, &(struct edition){0}) != 0 &&
           edition_compare(&object->imprint.edition, &op->edition) == 0;
}

static int look_for(struct bucket *bucket, const char *key, const struct item *expected,
                    struct object *found)
{
    int result = bucket_look_at(bucket, key, found);

    return result < 0 || item_matches(expected, &found->item) ? result : -ESTALE;
}

/* A copy can take long, so another look follows it. */
static int keep(struct bucket *bucket, struct store_op *op, struct object *found)
{
    struct item kept = found->item;
    int result = kept.type == ITEM_ABSENT ? 0 : copy_aside(bucket, found, op);

    if (result < 0 || kept.type == ITEM_ABSENT)
        return result;
    object_clear(found);
    return look_for(bucket, op->key, &kept, found);
}

static int clear_the_way(struct bucket *bucket, struct store_op *op, struct object *found)
{
    int result = look_for(bucket, op->key, &op->expected, found);

    return result == 0 && op->keep_displaced ? keep(bucket, op, found) : result;
}

/* Some servers keep no metadata on a marker. */
static enum object_difference compare(const struct bucket *bucket, const struct object *object,
                                      const struct store_op *op)
{
    bool stays_bare = !bucket->traits.holds_markers && g_str_has_suffix(op->key, "/");

    return stays_bare ? OBJECT_ALIKE : object_compare(bucket, object, op);
}

/* A user's write that has followed ours, even of metadata alone, must not pass for ours. */
static void look_at_landed(struct bucket *bucket, struct store_op *op)
{
    struct object found;

    if (bucket_look_at(bucket, op->key, &found) == 0) {
        if (item_matches(&op->landed, &found.item) && compare(bucket, &found, op) == OBJECT_ALIKE)
            op->landed = found.item;
        else
            op->landed.fingerprint.changed_ns = NEVER_CHANGED_AT;
    }
    object_clear(&found);
}

static void note_landed(struct bucket *bucket, struct store_op *op, const char *etag_text)
{
    struct etag etag = etag_parse(etag_text);

    op->landed = (struct item){ITEM_FILE, .fingerprint = {etag_id(&etag), op->attributes.size}};
    if (bucket->writable)
        look_at_landed(bucket, op);
}

static bool took_effect(struct bucket *bucket, struct store_op *op, char **etag)
{
    struct object found;
    bool is_ours = bucket_look_at(bucket, op->key, &found) == 0 &&
                   commit_is_imprinted(&found, op) && !item_matches(&op->expected, &found.item);

    if (is_ours)
        *etag = g_strdup(found.etag);
    object_clear(&found);
    return is_ours;
}

/* Frees the publication's ETag. */
static int conclude(struct bucket *bucket, struct store_op *op, struct publication *publication,
                    int result)
{
    if (result < 0 && publication->is_ambiguous && took_effect(bucket, op, &publication->etag))
        result = 0;
    if (result == 0)
        note_landed(bucket, op, publication->etag);
    g_clear_pointer(&publication->etag, g_free);
    return result;
}

/* If-Match needs the ETag as the server wrote it, and sees no change of metadata: hence the look.
 */
static int put(struct bucket *bucket, struct store_op *op)
{
    struct upload *upload = op->staged;
    struct publication publication = {.is_conditional = upload_takes_conditions(upload)};
    struct object found = {0};
    int result = upload_await(upload);

    if (result == 0 && (op->expected.type != ITEM_ABSENT || !publication.is_conditional))
        result = clear_the_way(bucket, op, &found);
    publication.displaced = found.etag;
    if (result == 0)
        result = upload_publish(upload, &publication);
    result = conclude(bucket, op, &publication, result);
    object_clear(&found);
    return result;
}

static int copy_over(struct bucket *bucket, struct store_op *op, const struct object *source,
                     const struct object *displaced)
{
    struct publication publication = {displaced->etag ? bucket->traits.honours_if_match
                                                      : bucket->traits.honours_if_none_match,
                                      .displaced = displaced->etag};

    return conclude(bucket, op, &publication, copy_dressed(bucket, source, op, &publication));
}

static unsigned what_would_be_dropped(const struct bucket *bucket, const struct store_op *op)
{
    struct s3_request request;

    errand_init(&request, bucket, "PUT", op->key);

    unsigned dropped = object_dress(bucket, &request, op, 0);

    s3_request_clear(&request);
    return dropped;
}

static uint64_t family_of(const struct edition *edition)
{
    return edition->words[2];
}

/* A cluster's members share no catalog, so the next holder knows an object by its imprint alone. */
static bool needs_imprint(const struct bucket *bucket, const struct store_op *op,
                          const struct object *found)
{
    return bucket->member != 0 && family_of(&found->imprint.edition) != family_of(&op->edition) &&
           object_would_bear_imprint(bucket, op);
}

static int redress(struct bucket *bucket, struct store_op *op, const struct object *found)
{
    enum object_difference difference = compare(bucket, found, op);

    if (difference == OBJECT_HEADERS_DIFFER || needs_imprint(bucket, op, found))
        return copy_over(bucket, op, found, found);
    op->dropped |= what_would_be_dropped(bucket, op);
    op->landed = found->item;
    if (difference == OBJECT_ALIKE)
        return 0;

    int result = copy_tags(bucket, op);

    if (result == 0)
        note_landed(bucket, op, found->etag);
    return result;
}

static bool can_become(const struct object *object, const struct store_op *op)
{
    return object->item.type == ITEM_FILE && object->item.fingerprint.size == op->attributes.size;
}

static int adopt(struct bucket *bucket, struct store_op *op)
{
    struct object found;
    int result = op->kind == STORE_PUT ? clear_the_way(bucket, op, &found)
                                       : look_for(bucket, op->key, &op->expected, &found);

    if (result == 0)
        result = can_become(&found, op) ? redress(bucket, op, &found) : -ESTALE;
    object_clear(&found);
    return result;
}

int commit_vacate(struct bucket *bucket, const struct store_op *op)
{
    struct object found;
    int result = look_for(bucket, op->link_key,
                          &(struct item){ITEM_FILE, .fingerprint = op->link_fingerprint}, &found);

    if (result == 0)
        result = bucket_delete(bucket, op->link_key, found.etag);
    object_clear(&found);
    return result == -ESTALE ? 0 : result;
}

static int take_other_key(struct bucket *bucket, struct store_op *op)
{
    struct object source;
    struct object displaced = {0};
    int result = look_for(bucket, op->link_key,
                          &(struct item){ITEM_FILE, .fingerprint = op->link_fingerprint}, &source);

    if (result == 0)
        result = can_become(&source, op) ? clear_the_way(bucket, op, &displaced) : -ESTALE;
    if (result == 0)
        result = copy_over(bucket, op, &source, &displaced);
    if (result == 0 && op->kind == STORE_MOVE)
        result = commit_vacate(bucket, op);
    object_clear(&displaced);
    object_clear(&source);
    return result;
}

static int remove_object(struct bucket *bucket, struct store_op *op)
{
    struct object found;
    int result = bucket_look_at(bucket, op->key, &found);

    op->landed = (struct item){0};
    if (result == 0 && (op->keep_displaced || !item_matches(&op->expected, &found.item)))
        result = keep(bucket, op, &found);
    if (result == 0 && found.item.type != ITEM_ABSENT)
        result = bucket_delete(bucket, op->key, found.etag);
    object_clear(&found);
    return result;
}

static int apply(struct bucket *bucket, struct store_op *op)
{
    if (op->kind == STORE_REMOVE)
        return remove_object(bucket, op);
    if (store_op_takes_other_key(op))
        return take_other_key(bucket, op);
    return op->staged ? put(bucket, op) : adopt(bucket, op);
}

static bool is_absent(struct bucket *bucket, const char *key)
{
    struct object found;
    int result = look_for(bucket, key, &(struct item){0}, &found);

    object_clear(&found);
    return result == 0;
}

/* What fails the condition of an absence, and cannot be found, is a folder. */
static int apply_among_folders(struct bucket *bucket, struct store_op *op)
{
    int result = nesting_enter(bucket->writes->nesting, op->key);

    if (result < 0)
        return result;
    result = apply(bucket, op);
    nesting_leave(bucket->writes->nesting, op->key);
    return result == -ESTALE && op->kind == STORE_PUT && !store_op_copies(op) &&
                   is_absent(bucket, op->key)
               ? -STORE_ENAME
               : result;
}

static bool was_left_unanswered(struct bucket *bucket, const char *key)
{
    struct write_term *term = s3_client_term(bucket->client);
    g_autofree char *name = term->term ? bucket_object_name(bucket, key) : NULL;

    return name && write_term_take_unanswered(term, name);
}

/* A condition on a key that has gone is answered with a 404. */
static int commit(struct bucket *bucket, struct store_op *op)
{
    bool makes_key = op->kind != STORE_REMOVE && op->expected.type == ITEM_ABSENT;
    int result =
        (makes_key && bucket->traits.destroys_parents ? apply_among_folders : apply)(bucket, op);

    if (result < 0 && op->staged)
        upload_halt(op->staged);
    op->may_land_late = was_left_unanswered(bucket, op->key);
    return result == -ENOENT ? -ESTALE : result;
}

static int commit_unless_recalled(struct bucket *bucket, struct store_op *op)
{
    return op->is_recalled ? -STORE_ELEASE : commit(bucket, op);
}

/* New objects need no thread each: they are all sent at once, and awaited from the last on. */
void bucket_commit(struct store *store, struct store_op *const *ops, size_t count)
{
    struct bucket *bucket = bucket_of(store);
    struct store_op **sorted = g_new(struct store_op *, count);
    size_t stepwise = 0;
    size_t launched = count;

    for (size_t i = 0; i < count; i++) {
        bool is_launched = !bucket->traits.destroys_parents && !ops[i]->error && ops[i]->staged &&
                           !ops[i]->is_recalled && upload_launch(ops[i]->staged);

        sorted[is_launched && !bucket->writable ? --launched : stepwise++] = ops[i];
    }
    writes_for_each(bucket, sorted, stepwise, commit_unless_recalled);
    for (size_t i = launched; i < count; i++)
        sorted[i]->error = commit(bucket, sorted[i]);
    g_free(sorted);
}
