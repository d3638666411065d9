#include "controlplane/config/entry.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"

#include <inttypes.h>
#include <string.h>

enum field_type {
    FIELD_TEXT,
    FIELD_TEXT_OR_NULL,
    FIELD_TEXTS,
    FIELD_FLAG,
    FIELD_COUNT,
    FIELD_AMOUNT,
    FIELD_ID,
    FIELD_FEED, /* a word or a URL: it lies at `feed_url`, and stands for `feed` too */
    FIELD_SCOPE,
    FIELD_COMPRESS,
};

static const char *const type_descriptions[] = {
    [FIELD_TEXT] = "a string, with each backslash doubled",
    [FIELD_TEXT_OR_NULL] = "a string or null",
    [FIELD_TEXTS] = "an array of strings, with each backslash doubled",
    [FIELD_FLAG] = "true or false",
    [FIELD_COUNT] = "a whole number, 0 or more",
    [FIELD_ID] = "a string of 16 hexadecimal digits",
    [FIELD_AMOUNT] = "a whole number, 0 or more",
    [FIELD_FEED] = "auto, fanotify, inotify, minio, webhook, none, or a mongodb:// or nats:// URL",
    [FIELD_SCOPE] = "all, history or live",
    [FIELD_COMPRESS] = "auto, on or off",
};

static const char *const feed_words[] = {
    [FEED_AUTO] = "auto",
    [FEED_FANOTIFY] = "fanotify",
    [FEED_INOTIFY] = "inotify",
    [FEED_NONE] = "none",
    [FEED_MINIO] = "minio",
    [FEED_WEBHOOK] = "webhook",
    NULL,
};

static const struct {
    const char *prefix;
    enum feed_choice feed;
} feed_schemes[] = {
    {"mongodb://", FEED_MONGODB},
    {"mongodb+srv://", FEED_MONGODB},
    {"nats://", FEED_NATS},
    {"tls://", FEED_NATS},
};

static const char *const scope_words[] = {
    [SCOPE_ALL] = "all",
    [SCOPE_HISTORY] = "history",
    [SCOPE_LIVE] = "live",
    NULL,
};

static const char *const compress_words[] = {
    [COMPRESS_AUTO] = "auto",
    [COMPRESS_ON] = "on",
    [COMPRESS_OFF] = "off",
    NULL,
};

G_STATIC_ASSERT(sizeof(enum compress_choice) == sizeof(unsigned));
G_STATIC_ASSERT(sizeof(enum task_scope) == sizeof(unsigned));

struct entry_field {
    const char *name;
    size_t offset;
    enum field_type type;
    unsigned forms;
    unsigned required_in;
};

enum {
    EVERYWHERE = ENTRY_ADDED | ENTRY_SET | ENTRY_SHOWN | ENTRY_STORED | ENTRY_APPLIED,
    UNCHANGEABLE = EVERYWHERE & ~ENTRY_SET,
    WHEN_NEW = ENTRY_ADDED | ENTRY_STORED | ENTRY_APPLIED,
    NOWHERE = 0, /* a field that has a default is never required */
};

static const struct entry_field peer_fields[] = {
    {"name", offsetof(struct peer_config, name), FIELD_TEXT, EVERYWHERE, EVERYWHERE},
    {"key", offsetof(struct peer_config, key), FIELD_TEXT, EVERYWHERE, WHEN_NEW},
    {"address", offsetof(struct peer_config, address), FIELD_TEXT_OR_NULL, EVERYWHERE,
     ENTRY_STORED},
    {"limit", offsetof(struct peer_config, limit), FIELD_TEXT_OR_NULL, EVERYWHERE, NOWHERE},
    {0},
};

static const struct entry_field store_fields[] = {
    {"name", offsetof(struct store_config, name), FIELD_TEXT, EVERYWHERE, EVERYWHERE},
    {"id", offsetof(struct store_config, id), FIELD_ID, ENTRY_STORED, ENTRY_STORED},
    {"location", offsetof(struct store_config, location), FIELD_TEXT, UNCHANGEABLE, WHEN_NEW},
    {"identity", offsetof(struct store_config, identity), FIELD_TEXT, ENTRY_STORED, ENTRY_STORED},
    {"endpoint", offsetof(struct store_config, access.endpoint), FIELD_TEXT_OR_NULL, EVERYWHERE,
     NOWHERE},
    {"region", offsetof(struct store_config, access.region), FIELD_TEXT_OR_NULL, EVERYWHERE,
     NOWHERE},
    {"profile", offsetof(struct store_config, access.profile), FIELD_TEXT_OR_NULL, EVERYWHERE,
     NOWHERE},
    {"ca_file", offsetof(struct store_config, access.ca_file), FIELD_TEXT_OR_NULL, EVERYWHERE,
     NOWHERE},
    {"token", offsetof(struct store_config, token), FIELD_TEXT_OR_NULL, ENTRY_STORED, NOWHERE},
    {"token_sha256", offsetof(struct store_config, token_sha256), FIELD_TEXT_OR_NULL, ENTRY_STORED,
     NOWHERE},
    {"accept", offsetof(struct store_config, accept), FIELD_TEXTS, EVERYWHERE, ENTRY_STORED},
    {"writable", offsetof(struct store_config, writable), FIELD_FLAG, EVERYWHERE, NOWHERE},
    {"discarding", offsetof(struct store_config, discarding), FIELD_FLAG,
     ENTRY_SHOWN | ENTRY_STORED, NOWHERE},
    {"privileged", offsetof(struct store_config, privileged), FIELD_FLAG, EVERYWHERE, ENTRY_STORED},
    {"feed", offsetof(struct store_config, feed_url), FIELD_FEED, EVERYWHERE, NOWHERE},
    {"scan_seconds", offsetof(struct store_config, scan_seconds), FIELD_AMOUNT, EVERYWHERE,
     NOWHERE},
    {"keep_seconds", offsetof(struct store_config, keep_seconds), FIELD_AMOUNT, EVERYWHERE,
     NOWHERE},
    {"keep_every_seconds", offsetof(struct store_config, keep_every_seconds), FIELD_AMOUNT,
     EVERYWHERE, NOWHERE},
    {"size", offsetof(struct store_config, size), FIELD_AMOUNT, EVERYWHERE, NOWHERE},
    {"overwrite", offsetof(struct store_config, overwrite), FIELD_FLAG, ENTRY_ADDED, NOWHERE},
    {0},
};

static const struct entry_field task_fields[] = {
    {"name", offsetof(struct task_config, name), FIELD_TEXT, EVERYWHERE, EVERYWHERE},
    {"id", offsetof(struct task_config, id), FIELD_ID, ENTRY_STORED, ENTRY_STORED},
    {"started_ns", offsetof(struct task_config, started_ns), FIELD_AMOUNT, ENTRY_STORED, NOWHERE},
    {"source", offsetof(struct task_config, source), FIELD_TEXT, UNCHANGEABLE, WHEN_NEW},
    {"targets", offsetof(struct task_config, targets), FIELD_TEXTS, EVERYWHERE, WHEN_NEW},
    {"prefix", offsetof(struct task_config, prefix), FIELD_TEXT, EVERYWHERE, ENTRY_STORED},
    {"include", offsetof(struct task_config, include), FIELD_TEXTS, EVERYWHERE, ENTRY_STORED},
    {"exclude", offsetof(struct task_config, exclude), FIELD_TEXTS, EVERYWHERE, ENTRY_STORED},
    {"workers", offsetof(struct task_config, workers), FIELD_COUNT, EVERYWHERE, ENTRY_STORED},
    {"limit", offsetof(struct task_config, limit), FIELD_TEXT_OR_NULL, EVERYWHERE, NOWHERE},
    {"only", offsetof(struct task_config, only), FIELD_SCOPE, EVERYWHERE, NOWHERE},
    {"compress", offsetof(struct task_config, compress), FIELD_COMPRESS, EVERYWHERE, NOWHERE},
    {"deletes", offsetof(struct task_config, deletes), FIELD_FLAG, EVERYWHERE, NOWHERE},
    {"async", offsetof(struct task_config, async), FIELD_FLAG, EVERYWHERE, NOWHERE},
    {"min_copies", offsetof(struct task_config, min_copies), FIELD_COUNT, EVERYWHERE, NOWHERE},
    {"paused", offsetof(struct task_config, paused), FIELD_FLAG,
     ENTRY_SHOWN | ENTRY_STORED | ENTRY_APPLIED, NOWHERE},
    {0},
};

static bool holds_text(const struct entry_field *field)
{
    return field->type == FIELD_TEXT || field->type == FIELD_TEXT_OR_NULL ||
           field->type == FIELD_FEED;
}

static void free_entry(const struct entry_field *fields, void *entry)
{
    for (const struct entry_field *field = fields; field->name; field++) {
        if (holds_text(field))
            g_free(G_STRUCT_MEMBER(char *, entry, field->offset));
        else if (field->type == FIELD_TEXTS)
            g_strfreev(G_STRUCT_MEMBER(GStrv, entry, field->offset));
    }
    g_free(entry);
}

static void free_peer(void *peer)
{
    free_entry(peer_fields, peer);
}

static void free_store(void *store)
{
    free_entry(store_fields, store);
}

static void free_task(void *task)
{
    free_entry(task_fields, task);
}

const struct entry_kind peer_entries = {
    .noun = "peer",
    .plural = "peers",
    .size = sizeof(struct peer_config),
    .list_offset = offsetof(struct config, peers),
    .limit = CONFIG_PEERS_MAX,
    .fields = peer_fields,
    .free = free_peer,
};

const struct entry_kind store_entries = {
    .noun = "store",
    .plural = "stores",
    .size = sizeof(struct store_config),
    .list_offset = offsetof(struct config, stores),
    .limit = CONFIG_STORES_MAX,
    .fields = store_fields,
    .free = free_store,
};

const struct entry_kind task_entries = {
    .noun = "task",
    .plural = "tasks",
    .size = sizeof(struct task_config),
    .list_offset = offsetof(struct config, tasks),
    .limit = CONFIG_TASKS_MAX,
    .fields = task_fields,
    .free = free_task,
};

const struct entry_kind *const entry_kinds[] = {&peer_entries, &store_entries, &task_entries};

GPtrArray *entry_list(const struct entry_kind *kind, const struct config *config)
{
    return G_STRUCT_MEMBER(GPtrArray *, config, kind->list_offset);
}

G_STATIC_ASSERT(offsetof(struct peer_config, name) == 0);
G_STATIC_ASSERT(offsetof(struct store_config, name) == 0);
G_STATIC_ASSERT(offsetof(struct task_config, name) == 0);

const char *entry_name(const void *entry)
{
    return *(char *const *)entry;
}

GHashTable *entry_index(const struct entry_kind *kind, const struct config *config)
{
    const GPtrArray *entries = entry_list(kind, config);
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = entries->len; i-- > 0;)
        g_hash_table_insert(index, (char *)entry_name(entries->pdata[i]), entries->pdata[i]);
    return index;
}

uint64_t entry_random_id(void)
{
    uint64_t id = 0;

    while (id == 0)
        id = (uint64_t)g_random_int() << 32 | g_random_int();
    return id;
}

void *entry_new(const struct entry_kind *kind)
{
    void *entry = g_malloc0(kind->size);

    for (const struct entry_field *field = kind->fields; field->name; field++) {
        if (field->type == FIELD_TEXT)
            G_STRUCT_MEMBER(char *, entry, field->offset) = g_strdup("");
        else if (field->type == FIELD_TEXTS)
            G_STRUCT_MEMBER(GStrv, entry, field->offset) = g_new0(char *, 1);
        else if (field->type == FIELD_ID)
            G_STRUCT_MEMBER(uint64_t, entry, field->offset) = entry_random_id();
    }
    return entry;
}

void *entry_copy(const struct entry_kind *kind, const void *entry)
{
    void *copy = g_memdup2(entry, kind->size);

    for (const struct entry_field *field = kind->fields; field->name; field++) {
        void *member = G_STRUCT_MEMBER_P(copy, field->offset);
        if (holds_text(field))
            *(char **)member = g_strdup(*(char **)member);
        else if (field->type == FIELD_TEXTS)
            *(GStrv *)member = g_strdupv(*(GStrv *)member);
    }
    return copy;
}

static json_t *text_to_json(const char *bytes)
{
    g_autofree char *text = bytes ? text_escape(bytes) : NULL;

    return text ? json_string(text) : json_null();
}

static json_t *texts_to_json(GStrv texts)
{
    json_t *array = json_array();

    for (; *texts; texts++)
        json_array_append_new(array, text_to_json(*texts));
    return array;
}

static json_t *feed_to_json(const struct store_config *store)
{
    return store->feed == FEED_MONGODB || store->feed == FEED_NATS
               ? text_to_json(store->feed_url)
               : json_string(feed_words[store->feed]);
}

static json_t *field_to_json(const struct entry_field *field, const void *entry)
{
    const void *member = (const char *)entry + field->offset;

    switch (field->type) {
    case FIELD_TEXTS:
        return texts_to_json(*(const GStrv *)member);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)member);
    case FIELD_COUNT:
        return json_integer(*(const unsigned *)member);
    case FIELD_AMOUNT:
        return json_integer((json_int_t) * (const uint64_t *)member);
    case FIELD_FEED:
        return feed_to_json(entry);
    case FIELD_SCOPE:
        return json_string(scope_words[*(const unsigned *)member]);
    case FIELD_COMPRESS:
        return json_string(compress_words[*(const unsigned *)member]);
    case FIELD_ID:
        return json_sprintf("%016" PRIx64, *(const uint64_t *)member);
    default:
        return text_to_json(*(char *const *)member);
    }
}

json_t *entry_to_json(const struct entry_kind *kind, const void *entry, enum entry_form form)
{
    json_t *object = json_object();

    for (const struct entry_field *field = kind->fields; field->name; field++)
        if (field->forms & form)
            json_object_set_new(object, field->name, field_to_json(field, entry));
    return object;
}

static bool feeds_equal(const struct store_config *one, const struct store_config *other)
{
    return one->feed == other->feed && g_strcmp0(one->feed_url, other->feed_url) == 0;
}

static bool fields_equal(const struct entry_field *field, const void *one, const void *other)
{
    const void *first = (const char *)one + field->offset;
    const void *second = (const char *)other + field->offset;

    switch (field->type) {
    case FIELD_TEXTS:
        return g_strv_equal(*(const char *const *const *)first,
                            *(const char *const *const *)second);
    case FIELD_FLAG:
        return *(const bool *)first == *(const bool *)second;
    case FIELD_COUNT:
    case FIELD_SCOPE:
    case FIELD_COMPRESS:
        return *(const unsigned *)first == *(const unsigned *)second;
    case FIELD_AMOUNT:
    case FIELD_ID:
        return *(const uint64_t *)first == *(const uint64_t *)second;
    case FIELD_FEED:
        return feeds_equal(one, other);
    default:
        return g_strcmp0(*(char *const *)first, *(char *const *)second) == 0;
    }
}

bool entry_equal(const struct entry_kind *kind, const void *one, const void *other)
{
    for (const struct entry_field *field = kind->fields; field->name; field++)
        if ((field->forms & ENTRY_STORED) && !fields_equal(field, one, other))
            return false;
    return true;
}

json_t *entry_list_to_json(const struct entry_kind *kind, const struct config *config,
                           enum entry_form form)
{
    const GPtrArray *entries = entry_list(kind, config);
    json_t *array = json_array();

    for (guint i = 0; i < entries->len; i++)
        json_array_append_new(array, entry_to_json(kind, entries->pdata[i], form));
    return array;
}

static bool read_text(const json_t *value, char **text)
{
    g_free(*text);
    *text = json_is_string(value) ? text_unescape(json_string_value(value)) : NULL;
    return *text != NULL;
}

static bool read_texts(const json_t *value, GStrv *texts)
{
    g_strfreev(*texts);
    *texts = g_new0(char *, json_array_size(value) + 1);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_text(json_array_get(value, i), &(*texts)[i]))
            return false;
    return json_is_array(value);
}

static bool read_word(const json_t *value, const char *const *words, unsigned *index)
{
    for (*index = 0; words[*index]; ++*index)
        if (g_strcmp0(json_string_value(value), words[*index]) == 0)
            return true;
    return false;
}

static bool read_feed(const json_t *value, struct store_config *store)
{
    unsigned word;

    g_clear_pointer(&store->feed_url, g_free);
    if (read_word(value, feed_words, &word)) {
        store->feed = word;
        return true;
    }
    if (!read_text(value, &store->feed_url))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(feed_schemes); i++)
        if (g_str_has_prefix(store->feed_url, feed_schemes[i].prefix)) {
            store->feed = feed_schemes[i].feed;
            return true;
        }
    return false;
}

static bool is_whole(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_field(const struct entry_field *field, const json_t *value, void *entry)
{
    void *member = G_STRUCT_MEMBER_P(entry, field->offset);
    enum field_type type = field->type;

    switch (type) {
    case FIELD_TEXTS:
        return read_texts(value, member);
    case FIELD_FLAG:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value);
    case FIELD_COUNT:
        *(unsigned *)member = (unsigned)MIN(json_integer_value(value), G_MAXUINT);
        return is_whole(value);
    case FIELD_AMOUNT:
        *(uint64_t *)member = (uint64_t)json_integer_value(value);
        return is_whole(value);
    case FIELD_FEED:
        return read_feed(value, entry);
    case FIELD_SCOPE:
        return read_word(value, scope_words, member);
    case FIELD_COMPRESS:
        return read_word(value, compress_words, member);
    case FIELD_ID:
        return json_string_length(value) == 16 &&
               g_ascii_string_to_unsigned(json_string_value(value), 16, 1, G_MAXUINT64, member,
                                          NULL);
    default:
        return read_text(value, member) || (type == FIELD_TEXT_OR_NULL && json_is_null(value));
    }
}

static const struct entry_field *find_field(const struct entry_kind *kind, const char *name,
                                            enum entry_form form)
{
    for (const struct entry_field *field = kind->fields; field->name; field++)
        if ((field->forms & form) && strcmp(field->name, name) == 0)
            return field;
    return NULL;
}

bool entry_read(const struct entry_kind *kind, void *entry, json_t *object, enum entry_form form,
                GError **error)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        const struct entry_field *field = find_field(kind, name, form);

        if (!field)
            return error_set(error, "a %s has no \"%.64s\" that can be given here", kind->noun,
                             name);
        if (!read_field(field, json_object_iter_value(at), entry))
            return error_set(error, "a %s's \"%s\" must be %s", kind->noun, name,
                             type_descriptions[field->type]);
    }
    for (const struct entry_field *field = kind->fields; field->name; field++)
        if ((field->required_in & form) && !json_object_get(object, field->name))
            return error_set(error, "a %s's \"%s\" is missing", kind->noun, field->name);
    return true;
}
