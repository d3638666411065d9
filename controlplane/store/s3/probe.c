/* Finds out what a server does by trying it, in a folder of its own under `.spate/`. */
#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/store/key.h"
#include "controlplane/store/s3/endpoint.h"
#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/listing.h"
#include "controlplane/store/s3/seal.h"
#include "controlplane/store/s3/xml.h"

#include <errno.h>

#define PROBES KEY_RESERVED "/probe/"
#define CONTENT "123456789"
#define CONTENT_CRC32C "4waSgw=="
#define OTHER_CRC32C "AAAAAA=="
#define FRAMED(crc) "9\r\n" CONTENT "\r\n0\r\nx-amz-checksum-crc32c:" crc "\r\n\r\n"
#define OTHER_ETAG "\"0123456789abcdef0123456789abcdef\""

enum {
    LITTER_MAX = 200,      /* removed by one probe */
    LITTER_SECONDS = 3600, /* an older probe has been cut off */
    UPLOADS = 2,
    SUBJECT_MAX = 512,
    BEQUEST_US = 60 * G_USEC_PER_SEC,
};

/* In rounds, each of which runs side by side. */
enum trial {
    PUT_PLAIN,
    PUT_SECOND,
    PUT_THIRD,
    PUT_IF_ABSENT,
    PUT_TAGGED,
    PUT_RIGHT_CRC,
    PUT_WRONG_CRC,
    PUT_RIGHT_TRAILER,
    PUT_WRONG_TRAILER,
    PUT_DOUBLE_SLASH,
    PUT_DOT,
    PUT_DOTS,
    PUT_BACKSLASH,
    PUT_MARKER,
    PUT_PARENT,
    CREATE,
    SECOND_ROUND = CREATE + UPLOADS,
    PUT_IF_ABSENT_IN_VAIN = SECOND_ROUND,
    PUT_IF_SAME_IN_VAIN,
    PUT_IF_SAME,
    PUT_CHILD,
    GET_PLAIN,
    GET_TAGS,
    HEAD_MARKER,
    HEAD_AFTER_SLASH,
    PART,
    THIRD_ROUND = PART + UPLOADS,
    COMPLETE_IN_VAIN = THIRD_ROUND,
    TRIALS = COMPLETE_IN_VAIN + UPLOADS,
};

struct probe {
    struct bucket *bucket;
    char *folder;
    struct s3_request trials[TRIALS]; /* one without a method is not made */
    char *upload_ids[UPLOADS];
    char *completions[UPLOADS];
    char **listed; /* of other probes too */
};

static const char *const upload_names[UPLOADS] = {"plain", "second"};

static struct s3_request *ask(struct probe *probe, enum trial trial, const char *method,
                              const char *name)
{
    g_autofree char *key = g_strconcat(probe->folder, name, NULL);
    errand_init(&probe->trials[trial], probe->bucket, method, key);
    return &probe->trials[trial];
}

static struct s3_request *put(struct probe *probe, enum trial trial, const char *name)
{
    struct s3_request *request = ask(probe, trial, "PUT", name);
    errand_carry(request, g_str_has_suffix(name, "/") ? "" : CONTENT);
    return request;
}

static void put_with_crc(struct probe *probe, enum trial trial, const char *name, const char *crc)
{
    struct s3_request *request = ask(probe, trial, "PUT", name);
    request->body = (struct bytes){(const uint8_t *)CONTENT, strlen(CONTENT)};
    request->may_be_unsound = true;
    s3_header(request, "x-amz-checksum-crc32c", crc);
}

static void put_with_trailer(struct probe *probe, enum trial trial, const char *name,
                             const char *body)
{
    struct s3_request *request = ask(probe, trial, "PUT", name);
    seal_request(&(struct seal){.kind = SEAL_TRAILER}, request, strlen(CONTENT));
    request->body.data = (const uint8_t *)body;
    request->may_be_unsound = true;
}

static bool succeeded(const struct probe *probe, enum trial trial)
{
    return probe->trials[trial].method && probe->trials[trial].error == 0;
}

static bool was_stopped(const struct probe *probe, enum trial trial)
{
    return probe->trials[trial].error == -ESTALE;
}

static bool explain(const struct probe *probe, enum trial trial, GError **error)
{
    return errand_explain(&probe->trials[trial], probe->bucket, "write in", "s3:PutObject", error);
}

/*
 * Whether a failure says nothing of the trait. A proxy that tidies a name spoils its signature, and
 * a server may do anything with a body that it cannot parse.
 */
static bool spoils_probe(const struct s3_request *request, enum trial trial)
{
    bool is_of_name = (trial >= PUT_DOUBLE_SLASH && trial <= PUT_MARKER) || trial == HEAD_MARKER ||
                      trial == HEAD_AFTER_SLASH;
    if (request->error == -STORE_EUNREACHABLE && trial > PUT_THIRD)
        return !request->may_be_unsound && (request->is_outage || !is_of_name);
    /* A failure without a code is a gateway's, and would switch off a guard or drop all tags. */
    bool is_of_nesting = trial == PUT_PARENT || trial == PUT_CHILD;
    bool is_mishap = request->error == -STORE_ESERVER && !is_of_name && !request->may_be_unsound;
    if (request->error && !request->code[0] && (is_of_nesting || is_mishap))
        return true;
    return request->error == -ECANCELED || request->error == -STORE_EFULL ||
           (request->error && trial <= PUT_THIRD);
}

static bool run(struct probe *probe, enum trial first, enum trial end, GError **error)
{
    struct s3_request *requests[TRIALS] = {0};
    size_t count = 0;
    for (enum trial trial = first; trial < end; trial++) {
        if (probe->trials[trial].method)
            requests[count++] = &probe->trials[trial];
    }
    s3_perform(probe->bucket->client, requests, count);
    for (enum trial trial = first; trial < end; trial++) {
        if (spoils_probe(&probe->trials[trial], trial))
            return explain(probe, trial, error);
    }
    return true;
}

static bool run_first_round(struct probe *probe, GError **error)
{
    put(probe, PUT_PLAIN, "plain");
    put(probe, PUT_SECOND, "second");
    put(probe, PUT_THIRD, "third");
    s3_header(put(probe, PUT_IF_ABSENT, "new"), "if-none-match", "*");
    s3_header(put(probe, PUT_TAGGED, "tagged"), "x-amz-tagging", "probe=held");
    put_with_crc(probe, PUT_RIGHT_CRC, "sound", CONTENT_CRC32C);
    put_with_crc(probe, PUT_WRONG_CRC, "unsound", OTHER_CRC32C);
    put_with_trailer(probe, PUT_RIGHT_TRAILER, "framed", FRAMED(CONTENT_CRC32C));
    put_with_trailer(probe, PUT_WRONG_TRAILER, "misframed", FRAMED(OTHER_CRC32C));
    put(probe, PUT_DOUBLE_SLASH, "a//b");
    put(probe, PUT_DOT, "./c");
    put(probe, PUT_DOTS, "d/../e");
    put(probe, PUT_BACKSLASH, "f\\g");
    s3_header(put(probe, PUT_MARKER, "marker/"), "x-amz-meta-probe", "held");
    put(probe, PUT_PARENT, "parent");
    for (size_t i = 0; i < UPLOADS; i++)
        s3_query(ask(probe, CREATE + i, "POST", upload_names[i]), "uploads", "");
    bool has_run = run(probe, 0, SECOND_ROUND, error);
    for (size_t i = 0; i < UPLOADS; i++)
        probe->upload_ids[i] = xml_find(s3_reply_body(&probe->trials[CREATE + i]),
                                        "InitiateMultipartUploadResult/UploadId");
    return has_run;
}

static bool run_second_round(struct probe *probe, GError **error)
{
    s3_header(put(probe, PUT_IF_ABSENT_IN_VAIN, "plain"), "if-none-match", "*");
    s3_header(put(probe, PUT_IF_SAME_IN_VAIN, "second"), "if-match", OTHER_ETAG);
    s3_header(put(probe, PUT_IF_SAME, "third"), "if-match",
              s3_reply_header(&probe->trials[PUT_THIRD], "etag"));
    put(probe, PUT_CHILD, "parent/child");
    ask(probe, GET_PLAIN, "GET", "plain");
    s3_query(ask(probe, GET_TAGS, "GET", "tagged"), "tagging", "");
    ask(probe, HEAD_MARKER, "HEAD", "marker/");
    if (!*probe->bucket->prefix) {
        g_autofree char *name = g_strconcat("/", probe->trials[PUT_PLAIN].object, NULL);
        s3_request_init(&probe->trials[HEAD_AFTER_SLASH], "HEAD", name);
    }
    for (size_t i = 0; i < UPLOADS && probe->upload_ids[i]; i++) {
        struct s3_request *part = put(probe, PART + i, upload_names[i]);
        s3_query(part, "uploadId", probe->upload_ids[i]);
        s3_query(part, "partNumber", "1");
    }
    return run(probe, SECOND_ROUND, THIRD_ROUND, error) &&
           (succeeded(probe, GET_PLAIN) || errand_explain(&probe->trials[GET_PLAIN], probe->bucket,
                                                          "read", "s3:GetObject", error));
}

static bool run_third_round(struct probe *probe, GError **error)
{
    for (size_t i = 0; i < UPLOADS && succeeded(probe, PART + i); i++) {
        const char *etag = s3_reply_header(&probe->trials[PART + i], "etag");
        probe->completions[i] = g_markup_printf_escaped(
            "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>%s</ETag></Part>"
            "</CompleteMultipartUpload>",
            etag ? etag : "");
        struct s3_request *request = ask(probe, COMPLETE_IN_VAIN + i, "POST", upload_names[i]);
        errand_carry(request, probe->completions[i]);
        request->may_fail_inside = true;
        s3_query(request, "uploadId", probe->upload_ids[i]);
        s3_header(request, i == 0 ? "if-none-match" : "if-match", i == 0 ? "*" : OTHER_ETAG);
    }
    return run(probe, THIRD_ROUND, TRIALS, error);
}

static bool list(struct probe *probe, GError **error)
{
    g_auto(s3_request) request = {0};
    probe->listed = listing_keys(probe->bucket, PROBES, SIZE_MAX, &request);
    return probe->listed || errand_explain(&request, probe->bucket, "list", "s3:ListBucket", error);
}

static const char *key_of(const struct probe *probe, enum trial trial)
{
    return probe->trials[trial].object + strlen(probe->bucket->prefix);
}

static bool is_listed(const struct probe *probe, enum trial trial)
{
    return g_strv_contains((const char *const *)probe->listed, key_of(probe, trial));
}

static struct bucket_traits conclude(const struct probe *probe)
{
    g_autofree char *tag =
        xml_find(s3_reply_body(&probe->trials[GET_TAGS]), "Tagging/TagSet/Tag/Value");
    return (struct bucket_traits){
        .honours_if_none_match =
            is_listed(probe, PUT_IF_ABSENT) && was_stopped(probe, PUT_IF_ABSENT_IN_VAIN),
        .honours_if_match =
            was_stopped(probe, PUT_IF_SAME_IN_VAIN) &&
            (succeeded(probe, PUT_IF_SAME) || probe->trials[PUT_IF_SAME].attempts > 1),
        .completes_conditionally =
            was_stopped(probe, COMPLETE_IN_VAIN) && was_stopped(probe, COMPLETE_IN_VAIN + 1),
        .checks_crc32c =
            succeeded(probe, PUT_RIGHT_CRC) && probe->trials[PUT_WRONG_CRC].status == 400,
        .checks_trailer =
            succeeded(probe, PUT_RIGHT_TRAILER) && probe->trials[PUT_WRONG_TRAILER].status == 400,
        .holds_tags = g_strcmp0(tag, "held") == 0,
        .holds_odd_names = is_listed(probe, PUT_DOUBLE_SLASH) && is_listed(probe, PUT_DOT) &&
                           is_listed(probe, PUT_DOTS),
        .holds_first_slash = probe->trials[HEAD_AFTER_SLASH].error == -ENOENT,
        .holds_last_slash = is_listed(probe, PUT_MARKER),
        .holds_backslashes = is_listed(probe, PUT_BACKSLASH),
        .holds_markers = is_listed(probe, PUT_MARKER) &&
                         s3_reply_header(&probe->trials[HEAD_MARKER], "x-amz-meta-probe"),
        .hides_children = is_listed(probe, PUT_PARENT) && !is_listed(probe, PUT_CHILD),
        .destroys_parents = is_listed(probe, PUT_CHILD) && !is_listed(probe, PUT_PARENT),
    };
}

static struct s3_request *add_removal(GPtrArray *removals, const struct probe *probe,
                                      const char *key)
{
    struct s3_request *request = g_new(struct s3_request, 1);
    errand_init(request, probe->bucket, "DELETE", key);
    g_ptr_array_add(removals, request);
    return request;
}

static void free_removal(void *request)
{
    s3_request_clear(request);
    g_free(request);
}

/* Runs them, and forgets them. Returns whether all succeeded. */
static bool remove_all(const struct probe *probe, GPtrArray *removals)
{
    struct s3_request **requests = (struct s3_request **)removals->pdata;
    s3_perform(probe->bucket->client, requests, removals->len);
    bool are_gone = true;
    for (size_t i = 0; i < removals->len; i++)
        are_gone &= requests[i]->error == 0;
    g_ptr_array_set_size(removals, 0);
    return are_gone;
}

/* In a bucket with versioning, a plain DELETE would only add to what the probe leaves. */
static bool remove_made(const struct probe *probe, GPtrArray *removals, bool by_version)
{
    for (enum trial trial = 0; trial < TRIALS; trial++) {
        const struct s3_request *made = &probe->trials[trial];
        const char *version = by_version ? s3_reply_header(made, "x-amz-version-id") : NULL;
        bool is_put = g_strcmp0(made->method, "PUT") == 0 && made->query->len == 0;
        bool is_completion = trial >= COMPLETE_IN_VAIN;
        if (!succeeded(probe, trial) && made->attempts < 2)
            continue;
        if (version && (is_put || is_completion))
            s3_query(add_removal(removals, probe, key_of(probe, trial)), "versionId", version);
        else if (is_put && (trial < SECOND_ROUND || trial == PUT_CHILD))
            add_removal(removals, probe, key_of(probe, trial));
    }
    return remove_all(probe, removals);
}

static void clean_up(const struct probe *probe)
{
    g_autoptr(GPtrArray) removals = g_ptr_array_new_with_free_func(free_removal);
    for (size_t i = 0; i < UPLOADS; i++) {
        if (probe->upload_ids[i] && !succeeded(probe, COMPLETE_IN_VAIN + i))
            s3_query(add_removal(removals, probe, key_of(probe, CREATE + i)), "uploadId",
                     probe->upload_ids[i]);
    }
    for (char **key = probe->listed; key && *key && removals->len < LITTER_MAX; key++) {
        if (g_str_has_prefix(*key, PROBES) &&
            g_ascii_strtoll(*key + strlen(PROBES), NULL, 10) < time(NULL) - LITTER_SECONDS)
            add_removal(removals, probe, *key);
    }
    if (!remove_made(probe, removals, true) && probe->listed &&
        !remove_made(probe, removals, false))
        log_warning("cannot remove %s/%s: allow the credentials s3:DeleteObject there",
                    probe->bucket->shown, probe->folder);
}

static bool try_server(struct bucket *bucket, GError **error)
{
    struct probe probe = {
        .bucket = bucket,
        .folder = g_strdup_printf(PROBES "%lld-%08x/", (long long)time(NULL), g_random_int()),
    };
    bool is_done = run_first_round(&probe, error) && run_second_round(&probe, error) &&
                   run_third_round(&probe, error) && list(&probe, error);
    if (is_done)
        bucket->traits = conclude(&probe);
    clean_up(&probe);
    for (size_t i = 0; i < TRIALS; i++)
        s3_request_clear(&probe.trials[i]);
    for (size_t i = 0; i < UPLOADS; i++) {
        g_free(probe.upload_ids[i]);
        g_free(probe.completions[i]);
    }
    g_strfreev(probe.listed);
    g_free(probe.folder);
    return is_done;
}

/* `store add` probes, and a moment later the store opens. */
static struct {
    GMutex lock;
    char subject[SUBJECT_MAX];
    int64_t until;
    struct bucket_traits traits;
} bequest;

static char *subject_of(const struct bucket *bucket, const char *identity)
{
    return g_strjoin(" ", identity, s3_client_endpoint(bucket->client, NULL)->origin, NULL);
}

void bucket_bequeath_probe(const struct bucket *bucket, const char *identity)
{
    g_autofree char *subject = subject_of(bucket, identity);
    g_mutex_lock(&bequest.lock);
    g_strlcpy(bequest.subject, subject, sizeof bequest.subject);
    bequest.until = g_get_monotonic_time() + BEQUEST_US;
    bequest.traits = bucket->traits;
    g_mutex_unlock(&bequest.lock);
}

static bool inherit(struct bucket *bucket)
{
    if (!bucket->identity)
        return false;
    g_autofree char *subject = subject_of(bucket, bucket->identity);
    g_mutex_lock(&bequest.lock);
    bool is_heir = g_get_monotonic_time() < bequest.until && strcmp(subject, bequest.subject) == 0;
    if (is_heir) {
        bucket->traits = bequest.traits;
        bequest.until = 0;
    }
    g_mutex_unlock(&bequest.lock);
    return is_heir;
}

bool bucket_probe(struct bucket *bucket, GError **error)
{
    g_mutex_lock(&bucket->probe_lock);
    bool is_probed = bucket->is_probed =
        bucket->is_probed || inherit(bucket) || try_server(bucket, error);
    g_mutex_unlock(&bucket->probe_lock);
    if (!is_probed)
        return false;
    const struct bucket_traits *traits = &bucket->traits;
    bucket->store.spares_strangers = traits->honours_if_none_match;
    bucket->store.hides_nested = traits->hides_children;
    if (!bucket->writable || (traits->honours_if_none_match && traits->honours_if_match))
        return true;
    return error_set(error,
                     "%s cannot be --writable: its server does not honour %s on a PUT, so Spate "
                     "could overwrite what a user has just written",
                     bucket->shown, traits->honours_if_match ? "If-None-Match" : "If-Match");
}
