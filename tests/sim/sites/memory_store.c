/* Opening the store, and reading it. */
#include "tests/sim/sites/memory_store.h"

#include "controlplane/store/dir/dir.h"
#include "tests/sim/sites/moments.h"

#include <errno.h>

static void close_store(struct store *store)
{
    g_free(store);
}

static bool check(struct store *store, uint64_t *free_bytes, GError **error)
{
    (void)store;
    (void)error;
    *free_bytes = UINT32_MAX;
    return true;
}

static int list(struct store *store, const char *directory, struct store_page *page)
{
    const struct tree *tree = &disk_of(store)->tree;
    int slot = slot_of(directory);
    int first = (int)roll_below(TREE_NAMES);
    uint64_t inode = tree->at[slot].inode;

    page->count = 0;
    page->cursor = NULL;
    if (tree->at[slot].type != ITEM_DIRECTORY)
        return tree->at[slot].type == ITEM_ABSENT ? -ENOENT : -ENOTDIR;
    for (int name = 0; name < TREE_NAMES && tree->at[slot].inode == inode; name++) {
        int child = slot_child(slot, (first + name) % TREE_NAMES);

        if (child == NO_SLOT || tree->at[child].type == ITEM_ABSENT)
            continue;
        page->entries[page->count++] = (struct store_lookup){
            g_string_chunk_insert(page->keys, slot_key(child)), .item = tree_item(tree, child)};
        moment(MOMENT_LOOKING, child);
    }
    return 0;
}

static void abandon_list(struct store *store, void *cursor)
{
    (void)store;
    (void)cursor;
}

static void stat_keys(struct store *store, struct store_lookup *lookups, size_t count)
{
    const struct tree *tree = &disk_of(store)->tree;

    for (size_t i = 0; i < count; i++) {
        int slot = slot_of(lookups[i].key);
        int obstacle = tree_obstacle(tree, slot);

        lookups[i] = (struct store_lookup){lookups[i].key, tree_item(tree, slot), 0,
                                           .obstacle = obstacle == -ENOENT ? 0 : obstacle};
        moment(MOMENT_LOOKING, slot);
    }
}

bool memory_holds(const struct disk *disk, int slot, const struct fingerprint *fingerprint)
{
    struct item item = tree_item(&disk->tree, slot);

    if (item.type == ITEM_DIRECTORY)
        return item.fingerprint.id == fingerprint->id;
    return item.type != ITEM_ABSENT && fingerprint_matches(fingerprint, &item.fingerprint);
}

static bool has_grown(const struct node *node, const struct fingerprint *fingerprint)
{
    return node->type == ITEM_FILE && node->inode == fingerprint->id &&
           node->content->bytes.length > fingerprint->size;
}

/* Returns whether it fits. */
static bool describe_one(const struct disk *disk, struct store_description *description,
                         struct encoder *buffer, bool is_first)
{
    const struct item *expected = &description->expected;
    int slot = slot_of(description->key);
    const struct node *node = &disk->tree.at[slot];
    bool grew = description->may_grow && has_grown(node, &expected->fingerprint) &&
                expected->born_ns == node->born_ns;
    struct bytes content = node->content ? node->content->bytes : (struct bytes){0};

    *description = (struct store_description){
        description->key, *expected, description->want_content, .may_grow = description->may_grow};
    if (node->type != expected->type ||
        !(grew || memory_holds(disk, slot, &expected->fingerprint))) {
        description->error = -ESTALE;
        return true;
    }
    description->attributes = (struct attributes){
        .type = node->type,
        .mode = node->mode,
        .modified = timespec_of(grew ? expected->fingerprint.modified_ns : node->modified_ns),
        .size = grew ? expected->fingerprint.size : content.length,
    };
    description->xattrs = (struct bytes){buffer->at, 0};
    if (grew || !node->content || (node->type == ITEM_FILE && !description->want_content))
        return true;
    if (content.length > (size_t)(buffer->end - buffer->at))
        return is_first;
    description->content = (struct bytes){buffer->at, content.length};
    description->has_content = true;
    encode_raw(buffer, content.data, content.length);
    return true;
}

static size_t describe(struct store *store, struct store_description *descriptions, size_t count,
                       uint8_t *buffer, size_t *length)
{
    struct encoder out = encoder_over(buffer, *length);
    size_t done = 0;

    while (done < count && describe_one(disk_of(store), &descriptions[done], &out, done == 0))
        moment(MOMENT_LOOKING, slot_of(descriptions[done++].key));
    *length = encoded_length(&out);
    return done;
}

static int read_pieces(struct store *store, struct store_reading *reading,
                       struct store_piece *pieces, size_t count)
{
    const struct disk *disk = disk_of(store);
    int slot = slot_of(reading->key);
    const struct node *node = &disk->tree.at[slot];
    bool grew = reading->may_grow && has_grown(node, &reading->fingerprint);
    uint64_t size = reading->fingerprint.size;
    size_t done = 0;

    if (node->type != ITEM_FILE || !(grew || memory_holds(disk, slot, &reading->fingerprint)))
        return -ESTALE;
    reading->grew |= grew;
    for (uint64_t offset = pieces[0].offset; done < count && offset < size; done++) {
        struct store_piece *piece = &pieces[done];

        piece->offset = offset;
        piece->length = MIN(piece->length, size - offset);
        piece->run_count = 1;
        piece->runs[0] = (struct store_run){offset, (uint32_t)piece->length};
        memcpy(piece->data, node->content->bytes.data + offset, piece->length);
        piece->end = offset += piece->length;
    }
    moment(MOMENT_LOOKING, slot);
    return (int)done;
}

static int expire(struct store *store)
{
    (void)store;
    return 0;
}

struct store *dir_open(const struct store_options *options)
{
    static const struct store_calls calls = {
        .close = close_store,
        .check = check,
        .list = list,
        .abandon_list = abandon_list,
        .stat = stat_keys,
        .describe = describe,
        .read = read_pieces,
        .stage = memory_stage,
        .resume = memory_resume,
        .write = memory_write,
        .checkpoint = memory_checkpoint,
        .finish = memory_finish,
        .prepare = memory_prepare,
        .commit = memory_commit,
        .flush = memory_flush,
        .release = memory_release,
        .drop_partials = memory_drop_partials,
        .recover = memory_recover,
        .restore_directory = memory_restore_directory,
        .expire = expire,
    };
    struct memory_store *store = g_new0(struct memory_store, 1);

    (void)options;
    store->store.calls = &calls;
    /* Then the calls of one landing are spread over workers, and overtake each other. */
    store->store.is_remote = roll_percent(20);
    store->store.checkpoint_bytes = CHUNK_PAYLOAD;
    store->store.base_bytes_min = plan_has(WITH_LARGE_FILES) && roll_percent(80) ? PUSH_MAX : 0;
    store->disk = sites.running->disk;
    return &store->store;
}

bool dir_identify(const char *location, bool accepting, char **canonical, char **identity,
                  GError **error)
{
    (void)accepting;
    (void)error;
    *canonical = g_strdup(location);
    *identity = g_strdup("");
    return true;
}
