#include "controlplane/store/s3/shelf.h"

enum {
    LIFE_US = 10 * G_USEC_PER_SEC,
    SHARE_OF_BUDGET = 8,
    OVERHEAD_BYTES = 256, /* of the table and the allocator, for each */
};

struct shelved {
    GList place;
    int64_t put_at;
    size_t cost;
    struct object object;
    char key[];
};

struct shelf {
    GMutex lock;
    struct budget_account *account;
    GHashTable *by_key;
    GQueue by_age;
    size_t cost;
};

static struct object share(const struct object *object, const char *key)
{
    struct object copy = *object;

    copy.key = key;
    copy.etag = g_strdup(object->etag);
    g_byte_array_ref(copy.xattrs);
    if (copy.content)
        g_byte_array_ref(copy.content);
    return copy;
}

static void drop(struct shelf *shelf, struct shelved *shelved)
{
    g_hash_table_remove(shelf->by_key, shelved->key);
    g_queue_unlink(&shelf->by_age, &shelved->place);
    shelf->cost -= shelved->cost;
    budget_give(shelf->account, shelved->cost);
    object_clear(&shelved->object);
    g_free(shelved);
}

static bool make_room(struct shelf *shelf, size_t cost)
{
    while (shelf->cost + cost > budget_limit() / SHARE_OF_BUDGET ||
           !budget_try(shelf->account, cost)) {
        if (!shelf->by_age.head)
            return false;
        drop(shelf, shelf->by_age.head->data);
    }
    shelf->cost += cost;
    return true;
}

void shelf_put(struct shelf *shelf, const struct object *object)
{
    size_t key_size = strlen(object->key) + 1;
    size_t bytes = object->xattrs->len + (object->content ? object->content->len : 0);
    /* An array's room is a power of two. */
    size_t cost = sizeof(struct shelved) + key_size + OVERHEAD_BYTES + 2 * bytes;

    g_mutex_lock(&shelf->lock);

    struct shelved *shelved = g_hash_table_lookup(shelf->by_key, object->key);

    if (shelved)
        drop(shelf, shelved);
    if (make_room(shelf, cost)) {
        shelved = g_malloc0(sizeof(*shelved) + key_size);
        shelved->place.data = shelved;
        shelved->put_at = g_get_monotonic_time();
        shelved->cost = cost;
        shelved->object = share(object, memcpy(shelved->key, object->key, key_size));
        g_hash_table_insert(shelf->by_key, shelved->key, shelved);
        g_queue_push_tail_link(&shelf->by_age, &shelved->place);
    }
    g_mutex_unlock(&shelf->lock);
}

bool shelf_get(struct shelf *shelf, const struct item *expected, struct object *object)
{
    g_mutex_lock(&shelf->lock);

    const struct shelved *shelved = g_hash_table_lookup(shelf->by_key, object->key);
    bool is_there = shelved && item_matches(expected, &shelved->object.item);

    if (is_there)
        *object = share(&shelved->object, object->key);
    g_mutex_unlock(&shelf->lock);
    return is_there;
}

bool shelf_expire(struct shelf *shelf, int64_t now)
{
    struct shelved *oldest;

    g_mutex_lock(&shelf->lock);
    while ((oldest = g_queue_peek_head(&shelf->by_age)) && now - oldest->put_at >= LIFE_US)
        drop(shelf, oldest);
    g_mutex_unlock(&shelf->lock);
    return oldest != NULL;
}

struct shelf *shelf_new(struct budget_account *account)
{
    struct shelf *shelf = g_new0(struct shelf, 1);

    g_mutex_init(&shelf->lock);
    shelf->account = account;
    shelf->by_key = g_hash_table_new(g_str_hash, g_str_equal);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    shelf_expire(shelf, INT64_MAX);
    g_hash_table_unref(shelf->by_key);
    g_mutex_clear(&shelf->lock);
    g_free(shelf);
}
