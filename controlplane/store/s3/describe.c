/* Reading all that an offer says of an object. */
#include "controlplane/store/forms.h"
#include "controlplane/store/s3/download.h"
#include "controlplane/store/s3/parts.h"
#include "controlplane/store/s3/reads.h"
#include "controlplane/store/s3/shelf.h"

#include <errno.h>

static bool needs_content(const struct store_description *description)
{
    return form_of_object(description->key) == FORM_LINK &&
           description->expected.fingerprint.size <= KEY_MAX;
}

static bool wants_content(const struct store_description *description)
{
    return description->want_content || needs_content(description);
}

/* Returns how many there is room for, if they have no xattrs; but at least one. */
static size_t plan(const struct store_description *descriptions, size_t count, size_t room,
                   struct object *objects)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t size =
            wants_content(&descriptions[i]) ? descriptions[i].expected.fingerprint.size : 0;

        if (size > room && i > 0)
            return i;
        objects[i] = (struct object){.key = descriptions[i].key,
                                     .is_size_known = true,
                                     .content_max = size <= room ? size : 0};
        room -= objects[i].content_max;
    }
    return count;
}

static bool take_from_shelf(struct shelf *shelf, const struct item *expected, struct object *object)
{
    struct object shelved = {.key = object->key};

    if (!shelf_get(shelf, expected, &shelved))
        return false;
    if (object->content_max > 0 && !shelved.content) {
        object_clear(&shelved);
        return false;
    }
    *object = shelved;
    return true;
}

static void fetch(struct bucket *bucket, const struct store_description *descriptions,
                  struct object *objects, size_t count)
{
    struct object *missing = g_new(struct object, count);
    size_t missing_count = 0;

    for (size_t i = 0; i < count; i++) {
        if (!take_from_shelf(bucket->reads->shelf, &descriptions[i].expected, &objects[i]))
            missing[missing_count++] = objects[i];
    }
    objects_look(bucket, missing, missing_count);
    for (size_t i = 0, next = 0; i < count; i++) {
        struct object *object = &objects[i];

        if (object->item.type == ITEM_ABSENT)
            *object = missing[next++];
        if (!object->error && (object->item.type != ITEM_FILE ||
                               !item_matches(&descriptions[i].expected, &object->item)))
            object->error = -ESTALE;
        if (!object->error && object->is_archived)
            object->error = -STORE_EARCHIVED;
    }
    g_free(missing);
}

static struct bytes put(struct bytes *room, const GByteArray *bytes)
{
    struct bytes placed = {room->data, bytes ? bytes->len : 0};

    if (placed.length > 0)
        memcpy((uint8_t *)room->data, bytes->data, placed.length);
    *room = (struct bytes){room->data + placed.length, room->length - placed.length};
    return placed;
}

/* -ENOBUFS if it does not fit. The first goes without its content rather than not at all. */
static int pack(struct store_description *description, const struct object *object, bool is_first,
                struct bytes *room)
{
    uint64_t size = object->attributes.size;
    bool fits_whole = object->xattrs->len + size <= room->length;
    bool has_content = wants_content(description) && (object->content || size == 0);

    if (object->xattrs->len > room->length ||
        (!fits_whole && (needs_content(description) || (has_content && !is_first))))
        return -ENOBUFS;
    if (!has_content && needs_content(description))
        return -STORE_ESERVER;
    description->attributes = object->attributes;
    description->details = object->item.fingerprint.details;
    description->xattrs = put(room, object->xattrs);
    description->has_content = has_content && fits_whole;
    if (description->has_content)
        description->content = put(room, object->content);
    return 0;
}

static size_t pack_all(struct store_description *descriptions, const struct object *objects,
                       size_t count, struct bytes *room)
{
    for (size_t i = 0; i < count; i++) {
        struct store_description *description = &descriptions[i];

        description->attributes = (struct attributes){0};
        description->xattrs = description->content = (struct bytes){0};
        description->has_content = false;
        description->details = 0;

        int error =
            objects[i].error ? objects[i].error : pack(description, &objects[i], i == 0, room);

        if (error == -ENOBUFS && i > 0)
            return i;
        description->error = error == -ENOBUFS ? -E2BIG : error;
    }
    return count;
}

size_t bucket_describe(struct store *store, struct store_description *descriptions, size_t count,
                       uint8_t *buffer, size_t *length)
{
    struct bucket *bucket = bucket_of(store);
    struct object *objects = g_new(struct object, count);
    struct bytes room = {buffer, *length};
    size_t fetched = plan(descriptions, count, room.length, objects);

    fetch(bucket, descriptions, objects, fetched);
    parts_measure(bucket, objects, fetched);

    size_t done = pack_all(descriptions, objects, fetched, &room);

    for (size_t i = 0; i < fetched; i++) {
        /* What did not fit will be asked for again at once. */
        if (!objects[i].error && i >= done)
            shelf_put(bucket->reads->shelf, &objects[i]);
        else if (!objects[i].error && !descriptions[i].has_content)
            downloads_note_etag(bucket->reads->downloads, objects[i].etag);
        object_clear(&objects[i]);
    }
    if (done < fetched)
        reads_tend(bucket->reads);
    g_free(objects);
    *length -= room.length;
    return done;
}
