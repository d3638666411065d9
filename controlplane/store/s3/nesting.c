#include "controlplane/store/s3/nesting.h"

#include "controlplane/store/s3/ask.h"

#define CLEAR_FOR (60 * G_TIME_SPAN_SECOND)

enum {
    PLACES_MAX = 4096,
};

struct place {
    unsigned puts;
    unsigned puts_beneath;
    int64_t clear_until; /* till then it is taken to be no object */
};

struct nesting {
    struct bucket *bucket;
    GMutex lock;
    GHashTable *places; /* by key */
    size_t tidy_at;
};

struct nesting *nesting_new(struct bucket *bucket)
{
    struct nesting *nesting = g_new0(struct nesting, 1);

    nesting->bucket = bucket;
    nesting->places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    nesting->tidy_at = PLACES_MAX;
    g_mutex_init(&nesting->lock);
    return nesting;
}

void nesting_free(struct nesting *nesting)
{
    g_hash_table_unref(nesting->places);
    g_mutex_clear(&nesting->lock);
    g_free(nesting);
}

static struct place *place_of(struct nesting *nesting, const char *key)
{
    struct place *place = g_hash_table_lookup(nesting->places, key);

    if (!place) {
        place = g_new0(struct place, 1);
        g_hash_table_insert(nesting->places, g_strdup(key), place);
    }
    return place;
}

static GPtrArray *folders_of(const char *key)
{
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);

    for (const char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/'))
        g_ptr_array_add(folders, g_strndup(key, slash - key));
    return folders;
}

static int check_folder(struct nesting *nesting, const char *folder)
{
    int64_t now = g_get_monotonic_time();
    struct object found;

    g_mutex_lock(&nesting->lock);
    struct place *place = place_of(nesting, folder);
    bool is_clear = now < place->clear_until;
    g_mutex_unlock(&nesting->lock);
    if (is_clear || bucket_check_key(nesting->bucket, folder) < 0)
        return 0;

    int result = bucket_look_at(nesting->bucket, folder, &found);

    if (result == 0 && found.item.type != ITEM_ABSENT)
        result = -STORE_ENAME;
    object_clear(&found);
    g_mutex_lock(&nesting->lock);
    place->clear_until = result == 0 ? now + CLEAR_FOR : 0;
    g_mutex_unlock(&nesting->lock);
    return result;
}

int nesting_enter(struct nesting *nesting, const char *key)
{
    g_autoptr(GPtrArray) folders = folders_of(key);

    g_mutex_lock(&nesting->lock);
    struct place *own = place_of(nesting, key);
    bool collides = own->puts_beneath > 0;
    own->puts++;
    own->clear_until = 0;
    for (guint i = 0; i < folders->len; i++) {
        struct place *folder = place_of(nesting, folders->pdata[i]);

        collides |= folder->puts > 0;
        folder->puts_beneath++;
    }
    g_mutex_unlock(&nesting->lock);

    int result = collides ? -STORE_ENAME : 0;

    for (guint i = 0; i < folders->len && result == 0; i++)
        result = check_folder(nesting, folders->pdata[i]);
    if (result < 0)
        nesting_leave(nesting, key);
    return result;
}

static gboolean is_unused(void *key, void *value, void *unused)
{
    const struct place *place = value;

    (void)key, (void)unused;
    return place->puts == 0 && place->puts_beneath == 0;
}

void nesting_leave(struct nesting *nesting, const char *key)
{
    g_autoptr(GPtrArray) folders = folders_of(key);

    g_mutex_lock(&nesting->lock);
    struct place *own = place_of(nesting, key);
    own->puts--;
    if (is_unused(NULL, own, NULL))
        g_hash_table_remove(nesting->places, key);
    for (guint i = 0; i < folders->len; i++)
        place_of(nesting, folders->pdata[i])->puts_beneath--;
    if (g_hash_table_size(nesting->places) > nesting->tidy_at) {
        g_hash_table_foreach_remove(nesting->places, is_unused, NULL);
        nesting->tidy_at = g_hash_table_size(nesting->places) + PLACES_MAX;
    }
    g_mutex_unlock(&nesting->lock);
}
