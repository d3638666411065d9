#include "controlplane/store/s3/signature.h"

#include <openssl/evp.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define BLANKS " \t"
#define PAYLOAD_HEADER "x-amz-content-sha256"

enum {
    DIGEST_BYTES = 32,
    DAY_LENGTH = 8,
};

struct pair {
    const char *name;
    const char *value;
};

struct s3_signer {
    EVP_MD *sha256;
    EVP_MD_CTX *hash;
    EVP_MAC_CTX *mac;                /* holds the day's key */
    struct credentials *credentials; /* that it was made from */
    char *scope;
    time_t now;
    char moment[sizeof "20060102T150405Z"];
    GArray *pairs;
    GString *url;
    GString *canonical;
    GString *names;
    GString *line;
};

struct s3_signer *s3_signer_new(void)
{
    struct s3_signer *signer = g_new0(struct s3_signer, 1);
    signer->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    signer->hash = EVP_MD_CTX_new();
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    signer->mac = EVP_MAC_CTX_new(hmac);
    EVP_MAC_free(hmac);
    OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string("digest", "SHA256", 6), OSSL_PARAM_END};
    EVP_MAC_CTX_set_params(signer->mac, digest);
    signer->pairs = g_array_new(false, false, sizeof(struct pair));
    signer->url = g_string_new(NULL);
    signer->canonical = g_string_new(NULL);
    signer->names = g_string_new(NULL);
    signer->line = g_string_new(NULL);
    return signer;
}

void s3_signer_free(struct s3_signer *signer)
{
    EVP_MD_free(signer->sha256);
    EVP_MD_CTX_free(signer->hash);
    EVP_MAC_CTX_free(signer->mac);
    credentials_unref(signer->credentials);
    g_free(signer->scope);
    g_array_unref(signer->pairs);
    g_string_free(signer->url, true);
    g_string_free(signer->canonical, true);
    g_string_free(signer->names, true);
    g_string_free(signer->line, true);
    g_free(signer);
}

static void set_key(struct s3_signer *signer, const void *key, size_t length)
{
    EVP_MAC_init(signer->mac, key, length, NULL);
}

static void authenticate(struct s3_signer *signer, const char *text, uint8_t digest[DIGEST_BYTES])
{
    EVP_MAC_init(signer->mac, NULL, 0, NULL);
    EVP_MAC_update(signer->mac, (const uint8_t *)text, strlen(text));
    EVP_MAC_final(signer->mac, digest, NULL, DIGEST_BYTES);
}

static void ready_key(struct s3_signer *signer, struct credentials *credentials, const char *region,
                      time_t now)
{
    struct tm parts;
    if (now != signer->now)
        strftime(signer->moment, sizeof signer->moment, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    signer->now = now;
    if (credentials == signer->credentials &&
        memcmp(signer->scope, signer->moment, DAY_LENGTH) == 0)
        return;
    credentials_unref(signer->credentials);
    signer->credentials = g_atomic_rc_box_acquire(credentials);
    g_free(signer->scope);
    signer->scope = g_strdup_printf("%.*s/%s/s3/aws4_request", DAY_LENGTH, signer->moment, region);
    g_autofree char *secret = g_strconcat("AWS4", credentials->secret, NULL);
    set_key(signer, secret, strlen(secret));
    g_auto(GStrv) steps = g_strsplit(signer->scope, "/", -1);
    for (char **step = steps; *step; step++) {
        uint8_t key[DIGEST_BYTES];
        authenticate(signer, *step, key);
        set_key(signer, key, sizeof key);
    }
}

static void append(GString *to, const char *a, const char *b, const char *c)
{
    g_string_append(g_string_append(g_string_append(to, a), b), c);
}

static void append_hex(GString *to, const uint8_t digest[DIGEST_BYTES])
{
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        g_string_append_c(to, "0123456789abcdef"[digest[i] >> 4]);
        g_string_append_c(to, "0123456789abcdef"[digest[i] & 15]);
    }
}

static void add_pair(struct s3_signer *signer, const char *name, const char *value)
{
    struct pair pair = {name, value};
    g_array_append_val(signer->pairs, pair);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->name, ((const struct pair *)b)->name);
}

/* Adds names and values in turn to the signer's pairs. Those of one name keep their order. */
static const struct pair *sort_with(struct s3_signer *signer, const GPtrArray *texts)
{
    for (size_t i = 0; texts && i < texts->len; i += 2)
        add_pair(signer, texts->pdata[i], texts->pdata[i + 1]);
    g_array_sort(signer->pairs, compare_names);
    return (const struct pair *)signer->pairs->data;
}

static void write_target(struct s3_signer *signer, const struct endpoint *endpoint,
                         const char *method, const struct s3_request *request)
{
    GString *url = g_string_assign(signer->url, endpoint->origin);
    size_t start = url->len;
    g_string_append(url, endpoint->path);
    if (request->object || !*endpoint->path)
        g_string_append_c(url, '/');
    if (request->object)
        g_string_append_uri_escaped(url, request->object, "/", false);
    append(g_string_assign(signer->canonical, method), "\n", url->str + start, "\n");

    start = url->len;
    g_array_set_size(signer->pairs, 0);
    const struct pair *pairs = sort_with(signer, request->query);
    for (size_t i = 0; i < signer->pairs->len; i++) {
        g_string_append_c(url, i == 0 ? '?' : '&');
        g_string_append_uri_escaped(url, pairs[i].name, NULL, false);
        g_string_append_c(url, '=');
        g_string_append_uri_escaped(url, pairs[i].value, NULL, false);
    }
    append(signer->canonical, url->len > start ? url->str + start + 1 : "", "\n", "");
}

static bool can_send(const struct pair *header)
{
    const char *name = header->name;
    return *name && !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS "-_.!#$%&'*+^`|~")] &&
           !strpbrk(header->value, "\r\n");
}

/* Without blanks at its ends, and unless `keeps_runs` with one space for each run of them. */
static void append_trimmed(GString *to, const char *value, bool keeps_runs)
{
    for (value += strspn(value, BLANKS); *value;) {
        size_t length = strcspn(value, BLANKS), gap = strspn(value + length, BLANKS);
        bool is_last = !value[length + gap];
        g_string_append_len(to, value, (gssize)(keeps_runs && !is_last ? length + gap : length));
        if (!keeps_runs && !is_last)
            g_string_append_c(to, ' ');
        value += length + gap;
    }
}

bool s3_signer_minds_blanks(const struct s3_request *request)
{
    for (size_t i = 1; i < request->headers->len; i += 2) {
        if (strstr(request->headers->pdata[i], "  ") || strchr(request->headers->pdata[i], '\t'))
            return true;
    }
    return false;
}

static bool write_headers(struct s3_signer *signer, const struct endpoint *endpoint,
                          struct manner manner, const struct s3_request *request,
                          struct curl_slist **headers)
{
    g_array_set_size(signer->pairs, 0);
    add_pair(signer, "host", endpoint->host);
    const char *payload = s3_request_header(request, PAYLOAD_HEADER);
    if (!payload) {
        payload = "UNSIGNED-PAYLOAD";
        add_pair(signer, PAYLOAD_HEADER, payload);
    }
    add_pair(signer, "x-amz-date", signer->moment);
    if (signer->credentials->token)
        add_pair(signer, "x-amz-security-token", signer->credentials->token);
    const struct pair *pairs = sort_with(signer, request->headers);
    g_string_truncate(signer->names, 0);
    for (size_t i = 0; i < signer->pairs->len; i++) {
        if (!can_send(&pairs[i]))
            return false;
        if (i > 0 && compare_names(&pairs[i - 1], &pairs[i]) == 0) {
            signer->canonical->str[signer->canonical->len - 1] = ',';
        } else {
            append(signer->names, i > 0 ? ";" : "", pairs[i].name, "");
            append(signer->canonical, pairs[i].name, ":", "");
        }
        append_trimmed(signer->canonical, pairs[i].value, manner.signs_blanks);
        g_string_append_c(signer->canonical, '\n');

        /* That is how libcurl is told to send a header without a value. */
        const char *value = pairs[i].value + strspn(pairs[i].value, BLANKS);
        append(g_string_truncate(signer->line, 0), pairs[i].name, *value ? ": " : ";", value);
        *headers = curl_slist_append(*headers, signer->line->str);
    }
    append(signer->canonical, "\n", signer->names->str, "\n");
    g_string_append(signer->canonical, payload);
    return true;
}

static const char *write_authorization(struct s3_signer *signer)
{
    uint8_t digest[DIGEST_BYTES];
    EVP_DigestInit_ex(signer->hash, signer->sha256, NULL);
    EVP_DigestUpdate(signer->hash, signer->canonical->str, signer->canonical->len);
    EVP_DigestFinal_ex(signer->hash, digest, NULL);
    GString *line = g_string_assign(signer->line, ALGORITHM "\n");
    append(line, signer->moment, "\n", signer->scope);
    append_hex(g_string_append_c(line, '\n'), digest);
    authenticate(signer, line->str, digest);

    g_string_assign(line, "authorization: " ALGORITHM " Credential=");
    append(line, signer->credentials->key_id, "/", signer->scope);
    append(line, ", SignedHeaders=", signer->names->str, ", Signature=");
    append_hex(line, digest);
    return line->str;
}

const char *s3_signer_sign(struct s3_signer *signer, const struct endpoint *endpoint,
                           struct credentials *credentials, struct manner manner,
                           const struct s3_request *request, time_t now,
                           struct curl_slist **headers)
{
    ready_key(signer, credentials, endpoint->region, now);
    write_target(signer, endpoint, manner.asks_why ? "GET" : request->method, request);
    if (!write_headers(signer, endpoint, manner, request, headers))
        return NULL;
    *headers = curl_slist_append(*headers, write_authorization(signer));
    return signer->url->str;
}
