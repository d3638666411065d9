/*
 * An event shows up to three images of its document: the _id with the shard key, the document as it
 * was, and as it is. A change concerns the key of each, since the key field itself may change.
 */
#include "controlplane/feed/mongodb_events.h"

#include "controlplane/store/s3/location.h"

#include <string.h>

/* The names of the fields that an update set or removed, which the pipeline adds. */
#define TOUCHED "touched"

enum image {
    IMAGE_ID,
    IMAGE_OLD,
    IMAGE_NEW,
    IMAGE_COUNT,
};

static const char *const image_names[IMAGE_COUNT] = {"documentKey", "fullDocumentBeforeChange",
                                                     "fullDocument"};

struct mongodb_events {
    const struct mongodb_address *address;
    struct bucket folder; /* only its name and prefix */
    bool has_fixed_key;   /* it lies within _id, which never changes */
    bool has_fixed_bucket;
};

enum verdict {
    VERDICT_NO_IMAGE,
    VERDICT_NO_KEY,
    VERDICT_UNFIT, /* no object can have that name */
    VERDICT_FOREIGN,
    VERDICT_OURS,
};

/* What one image says. */
struct naming {
    enum verdict verdict;
    const char *key; /* if it is ours */
    bool lacks_bucket;
};

struct change {
    const char *operation;
    struct naming images[IMAGE_COUNT];
    bool keeps_name; /* an update that touched neither field */
};

static bool is_within_id(const char *field)
{
    return field && mongodb_fields_overlap(field, "_id");
}

struct mongodb_events *mongodb_events_new(const struct mongodb_address *address,
                                          const char *location)
{
    struct mongodb_events *events = g_new(struct mongodb_events, 1);

    *events = (struct mongodb_events){
        address,
        {.name = location_bucket(location), .prefix = location_prefix(location)},
        is_within_id(address->key_field),
        is_within_id(address->bucket_field),
    };
    return events;
}

void mongodb_events_free(struct mongodb_events *events)
{
    g_free(events->folder.name);
    g_free(events->folder.prefix);
    g_free(events);
}

/* Takes `element`. */
static void push(bson_t *array, bson_t *element)
{
    g_autofree char *index = g_strdup_printf("%u", bson_count_keys(array));

    BSON_APPEND_DOCUMENT(array, index, element);
    bson_destroy(element);
}

/* Only a string compares with a string, so a field that is missing or odd is never filtered out. */
static void push_bound(bson_t *tests, enum image image, const char *field, const char *comparison,
                       const char *bound)
{
    g_autofree char *path = g_strconcat(image_names[image], ".", field, NULL);

    push(tests, BCON_NEW(path, "{", comparison, BCON_UTF8(bound), "}"));
}

/* A filter for events in which that image is surely foreign; NULL if none can be. */
static bson_t *foreign_in(const struct mongodb_events *events, enum image image)
{
    const struct mongodb_address *address = events->address;
    const char *prefix = events->folder.prefix;
    bson_t tests = BSON_INITIALIZER;

    if (image == IMAGE_ID ? events->has_fixed_bucket : address->bucket_field != NULL) {
        push_bound(&tests, image, address->bucket_field, "$lt", events->folder.name);
        push_bound(&tests, image, address->bucket_field, "$gt", events->folder.name);
    }
    if (*prefix && (image == IMAGE_ID) == events->has_fixed_key) {
        g_autofree char *beyond = g_strdup(prefix);

        beyond[strlen(beyond) - 1]++;
        push_bound(&tests, image, address->key_field, "$lt", prefix);
        push_bound(&tests, image, address->key_field, "$gte", beyond);
    }

    bson_t *filter = bson_empty(&tests) ? NULL : BCON_NEW("$or", BCON_ARRAY(&tests));
    bson_destroy(&tests);
    return filter;
}

static void push_filter(const struct mongodb_events *events, bson_t *stages)
{
    bson_t *id = foreign_in(events, IMAGE_ID);
    bson_t *old = foreign_in(events, IMAGE_OLD);
    bson_t *new = foreign_in(events, IMAGE_NEW);
    bson_t foreign = BSON_INITIALIZER;

    if (id)
        push(&foreign, id);
    if (new)
        push(&foreign, BCON_NEW("operationType", "insert", "$and", "[", BCON_DOCUMENT(new), "]"));
    if (old && !events->has_fixed_key) {
        push(&foreign, BCON_NEW("operationType", "delete", "$and", "[", BCON_DOCUMENT(old), "]"));
        push(&foreign, BCON_NEW("$and", "[", BCON_DOCUMENT(old), BCON_DOCUMENT(new), "]"));
    }
    if (!bson_empty(&foreign))
        push(stages, BCON_NEW("$match", "{", "$nor", BCON_ARRAY(&foreign), "}"));
    bson_destroy(&foreign);
    bson_destroy(new);
    bson_destroy(old);
}

static void include(bson_t *fields, enum image image, const char *field)
{
    g_autofree char *path = field ? g_strconcat(image_names[image], ".", field, NULL) : NULL;

    if (path)
        BSON_APPEND_INT32(fields, path, 1);
}

/* Of any event but an update it is null. */
static void include_touched(bson_t *fields)
{
    bson_t *set = BCON_NEW("input", "{", "$objectToArray", "$updateDescription.updatedFields", "}",
                           "in", "$$this.k");

    BCON_APPEND(fields, TOUCHED, "{", "$concatArrays", "[", "{", "$map", BCON_DOCUMENT(set), "}",
                "$updateDescription.removedFields", "]", "}");
    bson_destroy(set);
}

static void push_projection(const struct mongodb_events *events, enum mongodb_images images,
                            bson_t *stages)
{
    bson_t *fields = BCON_NEW("operationType", BCON_INT32(1));

    for (enum image image = 0; image < IMAGE_COUNT; image++) {
        include(fields, image, events->address->key_field);
        /* A shard key shows only the bucket that a document may just have left. */
        if (image != IMAGE_ID || events->has_fixed_bucket)
            include(fields, image, events->address->bucket_field);
    }
    if (!events->has_fixed_key && images != IMAGES_ON)
        include_touched(fields);
    push(stages, BCON_NEW("$project", BCON_DOCUMENT(fields)));
    bson_destroy(fields);
}

/* Images take the server three times as long as a bare update, and a look-up six times. */
static void push_source(const struct mongodb_events *events, enum mongodb_images images,
                        const char *token, bson_t *stages)
{
    bson_t options = BSON_INITIALIZER;

    if (token)
        BCON_APPEND(&options, "resumeAfter", "{", "_data", BCON_UTF8(token), "}");
    if (!events->has_fixed_key)
        BSON_APPEND_UTF8(&options, image_names[IMAGE_NEW],
                         images == IMAGES_ON ? "whenAvailable" : "updateLookup");
    /* They may be turned on while the stream runs. */
    if (!events->has_fixed_key && images != IMAGES_UNSUPPORTED)
        BSON_APPEND_UTF8(&options, image_names[IMAGE_OLD], "whenAvailable");
    push(stages, BCON_NEW("$changeStream", BCON_DOCUMENT(&options)));
    bson_destroy(&options);
}

bson_t *mongodb_events_pipeline(const struct mongodb_events *events, enum mongodb_images images,
                                const char *token)
{
    bson_t *stages = bson_new();

    push_source(events, images, token, stages);
    push_filter(events, stages);
    push_projection(events, images, stages);
    return stages;
}

/* NULL unless it is a string, which may hold NULs. */
static const char *string_at(bson_iter_t document, const char *path, uint32_t *length)
{
    bson_iter_t found;

    return bson_iter_find_descendant(&document, path, &found) && BSON_ITER_HOLDS_UTF8(&found)
               ? bson_iter_utf8(&found, length)
               : NULL;
}

static struct naming judge(const struct mongodb_events *events, const bson_iter_t *image)
{
    const char *bucket_field = events->address->bucket_field;
    bson_iter_t document;
    uint32_t length;

    if (!BSON_ITER_HOLDS_DOCUMENT(image) || !bson_iter_recurse(image, &document))
        return (struct naming){.verdict = VERDICT_NO_IMAGE};

    const char *bucket = bucket_field ? string_at(document, bucket_field, &length) : NULL;
    if (bucket && strcmp(bucket, events->folder.name) != 0)
        return (struct naming){.verdict = VERDICT_FOREIGN};

    const char *name = string_at(document, events->address->key_field, &length);
    if (!name)
        return (struct naming){.verdict = VERDICT_NO_KEY};
    if (length == 0 || length > BUCKET_NAME_MAX || strlen(name) != length)
        return (struct naming){.verdict = VERDICT_UNFIT};

    const char *key = bucket_key_of(&events->folder, name);
    return (struct naming){key ? VERDICT_OURS : VERDICT_FOREIGN, key, bucket_field && !bucket};
}

static bool keeps_name(const struct mongodb_address *address, const bson_iter_t *touched)
{
    bson_iter_t names;

    if (!BSON_ITER_HOLDS_ARRAY(touched) || !bson_iter_recurse(touched, &names))
        return false;
    while (bson_iter_next(&names)) {
        const char *name = BSON_ITER_HOLDS_UTF8(&names) ? bson_iter_utf8(&names, NULL) : NULL;

        if (!name || mongodb_fields_overlap(name, address->key_field) ||
            (address->bucket_field && mongodb_fields_overlap(name, address->bucket_field)))
            return false;
    }
    return true;
}

static struct change read_change(const struct mongodb_events *events, bson_iter_t *event)
{
    struct change change = {.operation = ""};

    while (bson_iter_next(event)) {
        const char *field = bson_iter_key(event);

        if (strcmp(field, "operationType") == 0 && BSON_ITER_HOLDS_UTF8(event))
            change.operation = bson_iter_utf8(event, NULL);
        else if (strcmp(field, TOUCHED) == 0)
            change.keeps_name = keeps_name(events->address, event);
        for (enum image image = 0; image < IMAGE_COUNT; image++)
            if (strcmp(field, image_names[image]) == 0)
                change.images[image] = judge(events, event);
    }
    return change;
}

static bool is_a(const struct change *change, const char *operation)
{
    return strcmp(change->operation, operation) == 0;
}

/* What the document named before the change, and after it. False if it is of no document. */
static bool find_sides(const struct mongodb_events *events, const struct change *change,
                       struct naming *old, struct naming *new)
{
    struct naming id = change->images[IMAGE_ID];

    *old = change->images[IMAGE_OLD];
    *new = change->images[IMAGE_NEW];
    /* An _id need not name the bucket. A look at a key of another bucket does no harm. */
    id.lacks_bucket = false;
    if (is_a(change, "insert")) {
        *old = *new;
    } else if (is_a(change, "delete")) {
        if (old->verdict == VERDICT_NO_IMAGE &&
            (events->has_fixed_key || id.verdict != VERDICT_NO_KEY))
            *old = id;
        *new = *old;
    } else if (!is_a(change, "update") && !is_a(change, "replace")) {
        return false;
    } else if (events->has_fixed_key) {
        *old = *new = id;
    } else if (change->keeps_name) {
        /* A look-up may show a later name. The change that gave it is then an event of its own. */
        *old = *new = old->verdict == VERDICT_NO_IMAGE ? *new : *old;
    }
    return true;
}

static void take_sides(struct naming old, struct naming new, struct mongodb_harvest *harvest)
{
    if (new.key)
        g_ptr_array_add(harvest->keys, g_strdup(new.key));
    if (old.key && g_strcmp0(old.key, new.key) != 0)
        g_ptr_array_add(harvest->keys, g_strdup(old.key));

    if (old.verdict == VERDICT_NO_KEY || new.verdict == VERDICT_NO_KEY)
        harvest->riddle = RIDDLE_NO_KEY;
    else if (old.verdict == VERDICT_NO_IMAGE || new.verdict == VERDICT_NO_IMAGE)
        harvest->riddle = RIDDLE_NO_PRE_IMAGE;

    if ((old.key || new.key) && !new.lacks_bucket)
        harvest->taken++;
    else if (old.verdict == VERDICT_FOREIGN && new.verdict == VERDICT_FOREIGN)
        harvest->ignored++;
    else
        harvest->malformed++;
}

void mongodb_events_read(const struct mongodb_events *events, bson_iter_t *event,
                         struct mongodb_harvest *harvest)
{
    struct change change = read_change(events, event);
    struct naming old;
    struct naming new;

    if (find_sides(events, &change, &old, &new)) {
        take_sides(old, new, harvest);
        return;
    }
    harvest->riddle = RIDDLE_COLLECTION;
    harvest->is_invalidated |= is_a(&change, "invalidate");
    harvest->ignored++;
}

char *mongodb_events_explain(const struct mongodb_events *events, enum mongodb_riddle riddle)
{
    const struct mongodb_address *address = events->address;

    if (riddle == RIDDLE_NO_KEY)
        return g_strdup_printf("a document has no string in the field %s, which costs a scan; "
                               "give the feed's URL the right key=FIELD, or mend the document",
                               address->key_field);
    if (riddle == RIDDLE_NO_PRE_IMAGE)
        return g_strdup_printf("a document was deleted or changed, and MongoDB does not say what "
                               "its key was, which costs a scan; enable "
                               "changeStreamPreAndPostImages on %s.%s, and let them expire no "
                               "sooner than the oplog",
                               address->database, address->collection);
    return g_strdup_printf("%s.%s was dropped, renamed or changed as a whole, which costs a scan",
                           address->database, address->collection);
}
