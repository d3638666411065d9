#include "tests/unit/feed/model.h"

#include "controlplane/base/path.h"
#include "controlplane/store/key.h"

#define PATIENCE (20 * G_USEC_PER_SEC)

struct model model;
enum feed_choice model_choice;

struct word {
    GPtrArray *keys;
    uint64_t ticket; /* with neither, a gap */
    bool overflow;
};

static GAsyncQueue *words;
static GHashTable *known; /* keys to their struct stat */
static GMutex stall;
static _Atomic uint64_t stall_ticket;
static uint64_t asked;
static uint64_t flushed;

static void tell(struct word word)
{
    g_async_queue_push(words, g_memdup2(&word, sizeof(word)));
}

static void on_hint(void *context, GPtrArray *keys)
{
    (void)context;
    tell((struct word){.keys = keys});
}

static void on_gap(void *context, bool overflow)
{
    (void)context;
    tell((struct word){.overflow = overflow});
}

static void on_flushed(void *context, uint64_t ticket)
{
    (void)context;
    tell((struct word){.ticket = ticket});
    if (ticket == stall_ticket) {
        g_mutex_lock(&stall);
        g_mutex_unlock(&stall);
    }
}

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static gboolean is_beneath(void *key, void *state, void *directory)
{
    (void)state;
    return path_beneath(key, directory) != NULL;
}

static void record(GHashTable *table, const char *key, const struct stat *state)
{
    g_hash_table_insert(table, g_strdup(key), g_memdup2(state, sizeof(*state)));
}

static void list(GHashTable *table, const char *top, struct feed *feed)
{
    GQueue keys = G_QUEUE_INIT;

    for (g_queue_push_tail(&keys, g_strdup(top)); keys.length > 0;) {
        g_autofree char *key = g_queue_pop_head(&keys);
        g_autofree char *path = g_build_filename("tree", key, NULL);
        struct stat state;

        if (!key_is_valid(key) || lstat(path, &state) < 0)
            continue;
        record(table, key, &state);
        if (!S_ISDIR(state.st_mode))
            continue;
        if (feed)
            feed_watch(feed, key);

        g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
        for (const char *name; listing && (name = g_dir_read_name(listing));)
            g_queue_push_tail(&keys, g_build_filename(key, name, NULL));
    }
}

void model_scan(void)
{
    g_hash_table_remove_all(known);
    list(known, "", model.feed);
}

static void look(char *key)
{
    g_autofree char *path = g_build_filename("tree", key, NULL);
    const struct stat *before = g_hash_table_lookup(known, key);
    struct stat state;

    assert_true(key_is_valid(key));
    if (lstat(path, &state) == 0 && before && state.st_ino == before->st_ino &&
        S_ISDIR(state.st_mode) == S_ISDIR(before->st_mode)) {
        record(known, key, &state);
        return;
    }
    g_hash_table_foreach_remove(known, is_beneath, key);
    list(known, key, model.feed);
}

static void take_hints(GPtrArray *keys)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < keys->len; i++) {
        assert_true(g_hash_table_add(seen, keys->pdata[i]));
        g_string_append_printf(model.heard, "|%s", (char *)keys->pdata[i]);
        look(keys->pdata[i]);
    }
    g_string_append(model.heard, "|\n");
}

static void take(struct word *word)
{
    assert_non_null(word);
    if (word->keys) {
        take_hints(word->keys);
        g_ptr_array_unref(word->keys);
    } else if (word->ticket) {
        flushed = word->ticket;
    } else {
        model.gaps++;
        model.overflows += word->overflow;
        model_scan();
    }
    g_free(word);
}

void model_step(void)
{
    for (struct word *word; (word = g_async_queue_try_pop(words));)
        take(word);
}

static void flush(void)
{
    feed_flush(model.feed, ++asked);
    while (flushed < asked)
        take(g_async_queue_timeout_pop(words, PATIENCE));
}

void model_settle(void)
{
    for (unsigned tries = 0; tries < 10; tries++) {
        unsigned gaps = model.gaps;

        flush();
        if (gaps == model.gaps)
            return;
    }
    fail_msg("every scan brings another gap");
}

bool model_heard(const char *text)
{
    return strstr(model.heard->str, text) != NULL;
}

void model_await(const char *text)
{
    while (!model_heard(text))
        take(g_async_queue_timeout_pop(words, PATIENCE));
}

void model_forget(void)
{
    g_string_truncate(model.heard, 0);
    model.gaps = model.overflows = 0;
}

void model_stall(void)
{
    model_settle();
    g_mutex_lock(&stall);
    stall_ticket = asked + 1;
    flush();
}

void model_resume(void)
{
    g_mutex_unlock(&stall);
}

void model_open(enum feed_choice choice)
{
    g_autofree char *location = g_build_filename(yard.root, "tree", NULL);

    mkdir(location, 0755);
    words = g_async_queue_new();
    known = new_table();
    model.heard = g_string_new(NULL);
    model.feed = feed_open(&(struct store_config){.location = (char *)location, .feed = choice},
                           (struct feed_listener){on_hint, on_gap, .flushed = on_flushed});
    model_scan();
    model_settle();
    model_forget();
}

void model_close(void)
{
    if (!model.feed)
        return;
    feed_close(g_steal_pointer(&model.feed));
    for (struct word *word; (word = g_async_queue_try_pop(words)); g_free(word))
        g_clear_pointer(&word->keys, g_ptr_array_unref);
    g_async_queue_unref(words);
    g_hash_table_unref(known);
    g_string_free(model.heard, TRUE);
}

int model_teardown(void **state)
{
    model_close();
    return yard_teardown(state);
}

static void (*chosen_body)(void);

static void run_chosen(void)
{
    model_open(model_choice);
    model_assert_state(model_choice == FEED_FANOTIFY ? "fanotify" : "inotify", true, NULL);
    chosen_body();
    model_close();
}

static void run_each_feed(void (*body)(void), bool on_ext4)
{
    chosen_body = body;
    yard_needs_root();
    for (model_choice = FEED_FANOTIFY; model_choice <= FEED_INOTIFY; model_choice++) {
        if (on_ext4)
            yard_on_ext4("");
        else
            yard_on_tmpfs();
        run_chosen();
        yard_teardown(NULL);
    }
}

void model_with_each_feed(void (*body)(void))
{
    run_each_feed(body, false);
}

void model_everywhere(void (*body)(void))
{
    chosen_body = body;
    model_choice = FEED_AUTO;
    yard_on_tmpfs();
    yard_as_user(run_chosen);
    yard_teardown(NULL);
    run_each_feed(body, false);
    run_each_feed(body, true);
}

static bool are_alike(const struct stat *one, const struct stat *other)
{
    return one->st_ino == other->st_ino && one->st_mode == other->st_mode &&
           one->st_size == other->st_size &&
           memcmp(&one->st_mtim, &other->st_mtim, sizeof(one->st_mtim)) == 0;
}

void model_assert_equal(void)
{
    g_autoptr(GHashTable) actual = new_table();
    GHashTableIter each;
    void *key;
    void *state;

    model_settle();
    list(actual, "", NULL);
    g_hash_table_iter_init(&each, actual);
    while (g_hash_table_iter_next(&each, &key, &state)) {
        const struct stat *believed = g_hash_table_lookup(known, key);
        if (!believed || !are_alike(believed, state))
            fail_msg("feed %d missed \"%s\" in:\n%s", model_choice, (char *)key, model.heard->str);
    }
    g_hash_table_iter_init(&each, known);
    while (g_hash_table_iter_next(&each, &key, NULL))
        if (!g_hash_table_contains(actual, key))
            fail_msg("feed %d kept \"%s\" in:\n%s", model_choice, (char *)key, model.heard->str);
}

void model_assert_state(const char *name, bool sees_all, const char *reason)
{
    struct feed_state state = feed_state(model.feed);

    assert_string_equal(state.name, name);
    if (reason ? !state.reason || !strstr(state.reason, reason) : state.reason != NULL)
        fail_msg("the reason is %s", state.reason ? state.reason : "missing");
    assert_int_equal(state.sees_all, sees_all);
    g_free(state.reason);
}

void model_assert_follows(const char *directory)
{
    g_autofree char *path = g_strdup_printf("tree/%s/probe-%d", directory, (int)asked);

    model_assert_equal();
    model_forget();
    yard_write(path, "new");
    model_assert_equal();
    assert_int_equal(model.gaps, 0);

    struct feed_state state = feed_state(model.feed);
    assert_true(state.sees_all);
    g_free(state.reason);
}
