#include "controlplane/store/s3/listing.h"

#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/outcome.h"
#include "controlplane/store/s3/xml.h"

#include <errno.h>

#define ROOT "ListBucketResult"

struct listing_reader {
    struct listing *listing;
    struct store_lookup entry; /* under its whole name, as the server spelled it */
    bool has_size;
    bool has_etag;
    bool has_time;
    bool is_encoded;
    bool says_last;
    bool says_truncated;
    bool is_malformed;
};

static bool read_time(const char *text, uint64_t *whole_seconds_ns)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);

    if (time)
        *whole_seconds_ns = wrapped_ns((struct timespec){.tv_sec = g_date_time_to_unix(time)});
    return time != NULL;
}

static void read_field(struct listing_reader *reader, const char *name, const char *text)
{
    struct fingerprint *fingerprint = &reader->entry.item.fingerprint;

    if (strcmp(name, "Key") == 0) {
        reader->entry.key = g_string_chunk_insert(reader->listing->keys, text);
    } else if (strcmp(name, "Size") == 0) {
        reader->has_size =
            g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, &fingerprint->size, NULL);
    } else if (strcmp(name, "LastModified") == 0) {
        reader->has_time = read_time(text, &fingerprint->changed_ns);
    } else if (strcmp(name, "ETag") == 0) {
        struct etag etag = etag_parse(text);

        fingerprint->id = etag_id(&etag);
        reader->has_etag = etag_exists(&etag);
    }
}

static void end_entry(struct listing_reader *reader)
{
    reader->is_malformed |= !reader->entry.key;
    reader->entry.item.type = ITEM_FILE;
    if (!reader->has_size || !reader->has_etag || !reader->has_time)
        reader->entry.error = -STORE_ESERVER;
    g_array_append_val(reader->listing->entries, reader->entry);
    reader->entry = (struct store_lookup){0};
    reader->has_size = reader->has_etag = reader->has_time = false;
}

static void read_element(void *context, const char *path, const char *text)
{
    struct listing_reader *reader = context;

    if (g_str_has_prefix(path, ROOT "/Contents/")) {
        read_field(reader, path + strlen(ROOT "/Contents/"), text);
    } else if (strcmp(path, ROOT "/Contents") == 0) {
        end_entry(reader);
    } else if (strcmp(path, ROOT "/EncodingType") == 0) {
        reader->is_encoded = strcmp(text, "url") == 0;
    } else if (strcmp(path, ROOT "/IsTruncated") == 0) {
        reader->says_last = strcmp(text, "false") == 0;
        reader->says_truncated = strcmp(text, "true") == 0;
    } else if (strcmp(path, ROOT "/NextContinuationToken") == 0 && *text) {
        g_free(reader->listing->next_token);
        reader->listing->next_token = g_strdup(text);
    }
}

/* In place. A space comes as `+` or `%20`. A name with a NUL stays as it is spelled, and fails. */
static void decode_name(struct store_lookup *entry)
{
    char *name = (char *)entry->key;

    if (!strpbrk(name, "+%"))
        return;

    g_autofree char *decoded = g_uri_unescape_string(g_strdelimit(name, "+", ' '), NULL);

    if (decoded)
        memcpy(name, decoded, strlen(decoded) + 1);
    else
        entry->error = -STORE_ENAME;
}

static void keep_keys(const struct bucket *bucket, struct listing *listing, bool is_encoded)
{
    guint kept = 0;

    for (guint i = 0; i < listing->entries->len; i++) {
        struct store_lookup entry = *listing_entry(listing, i);

        if (is_encoded)
            decode_name(&entry);

        const char *key =
            (listing->with_own ? bucket_any_key_of : bucket_key_of)(bucket, entry.key);

        if (!key && entry.error != -STORE_ENAME)
            continue;
        entry.key = key ? key : entry.key;
        if (strlen(entry.key) > KEY_MAX)
            entry.error = -STORE_ENAME;
        *listing_entry(listing, kept++) = entry;
    }
    g_array_set_size(listing->entries, kept);
}

int listing_parse(const struct bucket *bucket, struct bytes document, struct listing *listing)
{
    struct listing_reader reader = {.listing = listing};

    listing->entries = g_array_new(false, false, sizeof(struct store_lookup));
    listing->keys = g_string_chunk_new(4096);
    if (!xml_visit(document, read_element, &reader) || reader.is_malformed ||
        !(reader.says_last || (reader.says_truncated && listing->next_token)))
        return -STORE_ESERVER;
    if (reader.says_last)
        g_clear_pointer(&listing->next_token, g_free);
    keep_keys(bucket, listing, reader.is_encoded);
    return 0;
}

static void ask(const struct bucket *bucket, const struct listing *listing,
                struct s3_request *request)
{
    g_autofree char *keys_max = g_strdup_printf("%u", listing->keys_max);
    g_autofree char *prefix = g_strconcat(bucket->prefix, listing->prefix, NULL);

    s3_request_init(request, "GET", NULL);
    request->is_tried_once = listing->is_tried_once;
    s3_query(request, "list-type", "2");
    s3_query(request, "encoding-type", "url");
    s3_query(request, "max-keys", keys_max);
    if (*prefix)
        s3_query(request, "prefix", prefix);
    if (listing->token) {
        s3_query(request, "continuation-token", listing->token);
    } else if (listing->after) {
        g_autofree char *name = bucket_object_name(bucket, listing->after);

        s3_query(request, "start-after", name);
    }
}

void listings_fetch(struct bucket *bucket, struct listing *listings, size_t count)
{
    struct s3_request *requests = g_new(struct s3_request, count);
    struct s3_request **all = g_new(struct s3_request *, count);

    for (size_t i = 0; i < count; i++) {
        all[i] = &requests[i];
        ask(bucket, &listings[i], all[i]);
    }
    s3_perform(bucket->client, all, count);
    for (size_t i = 0; i < count; i++) {
        /* To the engine, -ENOENT would mean a folder that has just been emptied. */
        if (requests[i].error)
            listings[i].error = requests[i].status == 404 ? -ENOMEDIUM : requests[i].error;
        else
            listings[i].error = listing_parse(bucket, s3_reply_body(&requests[i]), &listings[i]);
        s3_request_clear(&requests[i]);
    }
    g_free(all);
    g_free(requests);
}

void listing_clear(struct listing *listing)
{
    g_clear_pointer(&listing->entries, g_array_unref);
    g_clear_pointer(&listing->keys, g_string_chunk_free);
    g_clear_pointer(&listing->next_token, g_free);
}

/* `tokens` are those that were followed, so that a circle is noticed. */
static int turn_page(const struct bucket *bucket, struct listing *page, GHashTable *tokens,
                     struct s3_request *request)
{
    s3_request_clear(request);
    ask(bucket, page, request);
    s3_perform(bucket->client, &request, 1);
    if (request->error)
        return request->error;
    if (listing_parse(bucket, s3_reply_body(request), page) < 0 ||
        (page->next_token && !g_hash_table_add(tokens, g_strdup(page->next_token))))
        outcome_set(request, -STORE_ESERVER, "the answer is malformed");
    return request->error;
}

char **listing_keys(const struct bucket *bucket, const char *start, size_t wanted,
                    struct s3_request *request)
{
    g_autoptr(GHashTable) tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStrvBuilder) keys = g_strv_builder_new();
    g_autofree char *token = NULL;
    size_t count = 0;

    do {
        struct listing page = {start, .token = token,
                               .keys_max = CLAMP(wanted - count, 1, LISTING_KEYS_MAX),
                               .with_own = true};
        int error = turn_page(bucket, &page, tokens, request);

        for (guint i = 0; !error && i < page.entries->len; i++) {
            if (listing_entry(&page, i)->error != -STORE_ENAME) {
                g_strv_builder_add(keys, listing_entry(&page, i)->key);
                count++;
            }
        }
        g_free(token);
        token = g_steal_pointer(&page.next_token);
        listing_clear(&page);
    } while (!request->error && token && count < wanted);
    return request->error ? NULL : g_strv_builder_end(keys);
}
