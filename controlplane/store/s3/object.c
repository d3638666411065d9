/* What a server's reply says of an object. */
#include "controlplane/store/s3/object.h"

#include "controlplane/store/forms.h"
#include "controlplane/store/s3/imprint.h"
#include "dataplane/checksum.h"

#include <curl/curl.h>

enum {
    MD5_DIGITS = 32,
    DETAILS_LEAST = 2,
};

static bool take_number(const char **text, uint64_t *number)
{
    char *end;

    if (!g_ascii_isdigit(**text))
        return false;
    *number = g_ascii_strtoull(*text, &end, 10);
    *text = end;
    return *number <= INT64_MAX;
}

static bool take_text(const char **text, const char *expected)
{
    if (!g_str_has_prefix(*text, expected))
        return false;
    *text += strlen(expected);
    return true;
}

static bool parse_usual_etag(const char *text, const char *end, struct etag *etag)
{
    uint64_t parts = 0;

    if (strspn(text, "0123456789abcdefABCDEF") != MD5_DIGITS)
        return false;
    for (size_t i = 0; i < sizeof(etag->digest); i++, text += 2)
        etag->digest[i] = g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1]);
    if (take_text(&text, "-") && !(take_number(&text, &parts) && parts > 0 && parts <= UINT32_MAX))
        return false;
    etag->parts = parts;
    return text == end;
}

/* Returns whether it has the usual shape. */
static bool parse_etag(const char *text, struct etag *etag)
{
    /* A proxy may have marked it as weak, which a listing would not show. */
    take_text(&text, "W/");
    take_text(&text, "\"");

    const char *end = text + strlen(text) - g_str_has_suffix(text, "\"");

    *etag = (struct etag){0};
    if (text == end)
        return false;
    if (parse_usual_etag(text, end, etag))
        return true;

    g_autoptr(GChecksum) hash = g_checksum_new(G_CHECKSUM_MD5);
    size_t length = sizeof(etag->digest);

    g_checksum_update(hash, (const uint8_t *)text, end - text);
    g_checksum_get_digest(hash, etag->digest, &length);
    etag->parts = 0;
    return false;
}

struct etag etag_parse(const char *text)
{
    struct etag etag = {0};

    if (text)
        parse_etag(text, &etag);
    return etag;
}

bool etag_is_usual(const char *text)
{
    return text && parse_etag(text, &(struct etag){0});
}

bool object_range_of_reply(const struct s3_request *request, struct object_range *range)
{
    const char *text = s3_reply_header(request, "content-range");

    *range = (struct object_range){0};
    if (!text) {
        text = s3_reply_header(request, "content-length");
        if (request->status != 200 || !text || !take_number(&text, &range->size))
            return false;
        range->to = range->size;
        return *text == '\0';
    }
    if (!take_text(&text, "bytes ") || !take_number(&text, &range->from) ||
        !take_text(&text, "-") || !take_number(&text, &range->to) || !take_text(&text, "/") ||
        !take_number(&text, &range->size))
        return false;
    range->to++;
    return *text == '\0' && range->from < range->to && range->to <= range->size;
}

int object_item_of_reply(const struct s3_request *request, struct item *item)
{
    struct etag etag = etag_parse(s3_reply_header(request, "etag"));
    const char *date = s3_reply_header(request, "last-modified");
    time_t changed = date ? curl_getdate(date, NULL) : -1;
    struct object_range range;

    if (!etag_exists(&etag) || changed < 0 || !object_range_of_reply(request, &range))
        return -STORE_ESERVER;
    *item = (struct item){
        .type = ITEM_FILE,
        .fingerprint = {.id = etag_id(&etag),
                        .size = range.size,
                        .changed_ns = wrapped_ns((struct timespec){.tv_sec = changed})},
    };
    return 0;
}

static bool header_is(const struct s3_request *request, const char *name, const char *value)
{
    return g_strcmp0(s3_reply_header(request, name), value) == 0;
}

/* Under these an ETag looks like an MD5, and is none. */
static bool hides_md5(const struct s3_request *request)
{
    return (s3_reply_header(request, "x-amz-server-side-encryption") &&
            !header_is(request, "x-amz-server-side-encryption", "AES256")) ||
           s3_reply_header(request, "x-amz-server-side-encryption-customer-algorithm") ||
           header_is(request, "x-amz-storage-class", "EXPRESS_ONEZONE");
}

bool object_md5_of_reply(const struct s3_request *request, struct etag *etag)
{
    const char *text = s3_reply_header(request, "etag");

    return text && parse_etag(text, etag) && etag->parts == 0 && !hides_md5(request);
}

static bool is_encrypted(const struct s3_request *request)
{
    return hides_md5(request) || s3_reply_header(request, "x-amz-server-side-encryption");
}

static bool is_archived(const struct s3_request *request)
{
    const char *restore = s3_reply_header(request, "x-amz-restore");

    if (strcmp(request->method, "GET") == 0 ||
        (restore && strstr(restore, "ongoing-request=\"false\"")))
        return false;
    return header_is(request, "x-amz-storage-class", "GLACIER") ||
           header_is(request, "x-amz-storage-class", "DEEP_ARCHIVE") ||
           s3_reply_header(request, "x-amz-archive-status");
}

static uint64_t details_of(struct bytes xattrs)
{
    uint64_t sum = 0;
    const uint8_t *start = xattrs.data;

    for (struct xattr xattr; xattrs_next(&xattrs, &xattr); start = xattrs.data) {
        if (!form_is_default_type(&xattr))
            sum = checksum(sum, start, xattrs.data - start);
    }
    return MAX(sum, DETAILS_LEAST);
}

/* Takes `name`. A header that comes twice means its values with a comma between. */
static void add_value(GHashTable *values, char *name, const char *value)
{
    const char *earlier = g_hash_table_lookup(values, name);

    g_hash_table_replace(values, name,
                         earlier ? g_strconcat(earlier, ",", value, NULL) : g_strdup(value));
}

static int pack_xattrs(const GPtrArray *headers, const char *tags, GByteArray *packed)
{
    g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GArray) xattrs = g_array_new(false, false, sizeof(struct xattr));
    GHashTableIter each;

    for (guint i = 0; i + 1 < headers->len; i += 2) {
        char *name = form_xattr_of_header(headers->pdata[i]);

        if (name)
            add_value(values, name, headers->pdata[i + 1]);
    }
    if (tags && *tags)
        g_hash_table_replace(values, g_strdup(FORM_TAGS_XATTR), g_strdup(tags));
    g_hash_table_iter_init(&each, values);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);) {
        struct xattr xattr = {name, {value, strlen(value)}};

        g_array_append_val(xattrs, xattr);
    }
    return xattrs_pack((struct xattr *)xattrs->data, xattrs->len, packed);
}

int object_of_reply(struct object *object, const struct s3_request *request, const char *tags)
{
    struct fingerprint *fingerprint = &object->item.fingerprint;
    struct attributes *attributes = &object->attributes;
    struct object_facts *facts = &attributes->object;
    const char *imprint = s3_reply_header(request, OBJECT_IMPRINT_HEADER);
    int error = object_item_of_reply(request, &object->item);

    if (error)
        return error;
    object->etag = g_strdup(s3_reply_header(request, "etag"));
    object->is_archived = is_archived(request);
    *attributes = (struct attributes){
        .type = ITEM_FILE,
        .modified.tv_sec = fingerprint->changed_ns / 1000000000U,
        .size = fingerprint->size,
    };
    facts->has_md5 = object_md5_of_reply(request, &facts->etag);
    if (imprint && imprint_read(imprint, object->key, attributes->size, facts->etag.parts,
                                &object->imprint, &attributes->modified))
        facts->is_of_tree = object->imprint.is_of_tree;
    object->imprint.has_same_etag &=
        facts->has_md5 || (facts->etag.parts > 0 && !is_encrypted(request));
    object->xattrs = g_byte_array_new();
    error = pack_xattrs(request->reply_headers, tags, object->xattrs);
    fingerprint->details = details_of((struct bytes){object->xattrs->data, object->xattrs->len});
    return error;
}

void object_clear(struct object *object)
{
    g_clear_pointer(&object->etag, g_free);
    g_clear_pointer(&object->xattrs, g_byte_array_unref);
    g_clear_pointer(&object->content, g_byte_array_unref);
}
