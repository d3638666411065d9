#include "controlplane/steward/discard.h"

#include "controlplane/base/text.h"
#include "controlplane/replica/aside.h"
#include "controlplane/replica/mend.h"
#include "controlplane/steward/unsent.h"

/* Each pass goes through the oplog, a slice at a time. */
enum pass {
    PASS_CONTENT,
    PASS_DIRECTORIES, /* again and again while some go, since a parent may come before its child */
    PASS_REST,        /* tombstones, and the directories that stay */
};

struct discard {
    struct steward *steward;
    struct timer timer;
    struct aside *aside;
    discard_done_fn *done;
    void *context;
    struct discard_result result;
    char *failure;

    enum pass pass;
    uint64_t next;
    bool has_more;
    bool some_went;
    bool some_stayed;

    /* The slice in hand. */
    GArray *keys; /* struct aside_key */
    GArray *numbers;
    GStringChunk *names;
};

static enum pass pass_for(const char *key, const struct record *record)
{
    if (record->item.type == ITEM_ABSENT || key[0] == '\0')
        return PASS_REST;
    return record->item.type == ITEM_DIRECTORY ? PASS_DIRECTORIES : PASS_CONTENT;
}

static void take_key(void *context, const char *key, const struct record *record,
                     enum delivery delivery)
{
    struct discard *discard = context;
    enum pass pass = pass_for(key, record);
    /* A directory that stayed is given up as it is, unless another try may yet empty it. */
    bool stays =
        pass == PASS_DIRECTORIES && discard->pass == PASS_REST && discard->result.stuck == 0;

    (void)delivery;
    if (pass != discard->pass && !stays)
        return;

    struct aside_key taken = {g_string_chunk_insert(discard->names, key), record->item, 0};

    /* Moving one name of a file moves the ctime of the others. */
    taken.expected.fingerprint.changed_ns = 0;
    g_array_append_val(discard->keys, taken);
    g_array_append_val(discard->numbers, record->number);
}

/* A master's version may have landed there meanwhile, and then keeps its record. */
static void give_up(struct discard *discard, size_t index)
{
    const char *key = g_array_index(discard->keys, struct aside_key, index).key;
    struct catalog *catalog = discard->steward->catalog;
    struct record record = catalog_get(catalog, key);

    mend_ask(discard->steward, key);
    if (record.number == g_array_index(discard->numbers, uint64_t, index))
        catalog_forget(catalog, key, &record);
    discard->result.discarded += key_tally(key);
}

static void note_stuck(struct discard *discard, const struct aside_key *key)
{
    g_autofree char *name = text_escape(key->key);

    if (discard->result.stuck++ == 0)
        discard->failure = g_strdup_printf("%s (%s)", name, store_strerror(key->error));
}

static void moved_aside(void *context, const struct aside_key *keys, size_t count)
{
    struct discard *discard = context;
    bool is_content = discard->pass == PASS_CONTENT;

    discard->aside = NULL;
    for (size_t i = 0; i < count; i++) {
        int error = keys[i].error;

        discard->some_went |= error == 0;
        discard->some_stayed |= error != 0;
        discard->result.kept_aside += is_content && error == 0;
        /* Something else under the key is a hand-made change, like any other in a replica. */
        if (error == 0 || store_error_is_change(error))
            give_up(discard, i);
        else if (is_content || error != -ENOTEMPTY)
            note_stuck(discard, &keys[i]);
    }
    timer_start(&discard->timer, 0);
}

static void begin_next_pass(struct discard *discard)
{
    if (discard->pass != PASS_DIRECTORIES || !discard->some_went || !discard->some_stayed)
        discard->pass++;
    discard->next = 0;
    discard->some_went = discard->some_stayed = false;
}

static void take_slice(void *context)
{
    struct discard *discard = context;

    if (!discard->has_more && discard->pass == PASS_REST) {
        discard->result.failure = discard->failure;
        discard->done(discard->context, &discard->result);
        discard_cancel(discard);
        return;
    }
    if (!discard->has_more)
        begin_next_pass(discard);
    g_array_set_size(discard->keys, 0);
    g_array_set_size(discard->numbers, 0);
    g_string_chunk_clear(discard->names);
    discard->has_more = unsent_visit_slice(discard->steward, &discard->next, take_key, discard);
    if (discard->keys->len > 0 && discard->pass != PASS_REST) {
        discard->aside =
            aside_start(discard->steward, &g_array_index(discard->keys, struct aside_key, 0),
                        discard->keys->len, CONFLICT_DISCARDED, moved_aside, discard);
        return;
    }
    for (guint i = 0; i < discard->keys->len; i++)
        give_up(discard, i);
    timer_start(&discard->timer, 0);
}

struct discard *discard_start(struct steward *steward, discard_done_fn *done, void *context)
{
    struct discard *discard = g_new(struct discard, 1);

    *discard = (struct discard){
        .steward = steward,
        .done = done,
        .context = context,
        .has_more = true,
        .keys = g_array_new(false, false, sizeof(struct aside_key)),
        .numbers = g_array_new(false, false, sizeof(uint64_t)),
        .names = g_string_chunk_new(KEY_MAX),
    };
    timer_init(&discard->timer, steward->loop, take_slice, discard);
    timer_start(&discard->timer, 0);
    return discard;
}

void discard_cancel(struct discard *discard)
{
    g_clear_pointer(&discard->aside, aside_cancel);
    timer_stop(&discard->timer);
    g_string_chunk_free(discard->names);
    g_array_unref(discard->numbers);
    g_array_unref(discard->keys);
    g_free(discard->failure);
    g_free(discard);
}
