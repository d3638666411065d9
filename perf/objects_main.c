/*
 * usage: objects_main copy|compare THREADS LIST FROM [TO]...
 *
 * The least that a copy between buckets can do. For each key in LIST, one a line and needing no
 * escapes, it GETs the URL FROM/KEY once. Then it PUTs that to each TO/KEY, with a CRC32C for the
 * server to check; or GETs each, and compares. FROM may be a file: URL. It takes AWS_ACCESS_KEY_ID,
 * AWS_SECRET_ACCESS_KEY and SSL_CERT_FILE from the environment, and never tries again.
 */
#include <curl/curl.h>
#include <err.h>
#include <glib.h>
#include <isa-l/crc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS_MAX = 1024,
    PIECE = 256 * 1024,
};

struct work {
    bool compares;
    char **keys;
    size_t key_count;
    char **places; /* FROM, each TO, and NULL */
    _Atomic size_t next;
};

struct worker {
    CURL *curl;
    GByteArray *content;
    size_t at; /* how much of it has been sent or compared */
    char problem[CURL_ERROR_SIZE];
};

static size_t keep(char *data, size_t one, size_t length, void *context)
{
    struct worker *worker = context;

    g_byte_array_append(worker->content, (const uint8_t *)data, one * length);
    return length;
}

static size_t compare(char *data, size_t one, size_t length, void *context)
{
    struct worker *worker = context;

    if (one * length > worker->content->len - worker->at ||
        memcmp(data, worker->content->data + worker->at, length) != 0)
        return 0;
    worker->at += length;
    return length;
}

static size_t give(char *to, size_t one, size_t room, void *context)
{
    struct worker *worker = context;
    size_t length = MIN(one * room, worker->content->len - worker->at);

    if (length > 0)
        memcpy(to, worker->content->data + worker->at, length);
    worker->at += length;
    return length;
}

static CURL *new_handle(struct worker *worker)
{
    CURL *curl = curl_easy_init();

    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, "aws:amz:us-east-1:s3");
    curl_easy_setopt(curl, CURLOPT_USERNAME, getenv("AWS_ACCESS_KEY_ID"));
    curl_easy_setopt(curl, CURLOPT_PASSWORD, getenv("AWS_SECRET_ACCESS_KEY"));
    curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, worker->problem);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)PIECE);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)PIECE);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give);
    curl_easy_setopt(curl, CURLOPT_READDATA, worker);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, worker);
    return curl;
}

/* A PUT if there is a checksum's header, else a GET. */
static void request(struct worker *worker, const char *place, const char *key, const char *checksum,
                    curl_write_callback take)
{
    g_autofree char *url = g_strconcat(place, "/", key, NULL);
    struct curl_slist *headers = curl_slist_append(NULL, "x-amz-content-sha256: UNSIGNED-PAYLOAD");

    if (checksum) {
        headers = curl_slist_append(headers, checksum);
        curl_easy_setopt(worker->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)worker->content->len);
    }
    curl_easy_setopt(worker->curl, CURLOPT_UPLOAD, checksum ? 1L : 0L);
    curl_easy_setopt(worker->curl, CURLOPT_URL, url);
    curl_easy_setopt(worker->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(worker->curl, CURLOPT_WRITEFUNCTION, take);
    worker->at = 0;

    CURLcode code = curl_easy_perform(worker->curl);
    if (code == CURLE_WRITE_ERROR ||
        (!code && take == compare && worker->at < worker->content->len))
        errx(1, "%s has other content", url);
    if (code)
        errx(1, "cannot %s %s: %s", checksum ? "put" : "get", url, worker->problem);
    curl_slist_free_all(headers);
}

static char *checksum_header(const GByteArray *content)
{
    uint32_t sum = GUINT32_TO_BE(~crc32_iscsi(content->data, content->len, UINT32_MAX));
    g_autofree char *text = g_base64_encode((const uint8_t *)&sum, sizeof(sum));

    return g_strconcat("x-amz-checksum-crc32c: ", text, NULL);
}

static void handle_key(const struct work *work, struct worker *worker, const char *key)
{
    g_byte_array_set_size(worker->content, 0);
    request(worker, work->places[0], key, NULL, keep);

    g_autofree char *checksum = work->compares ? NULL : checksum_header(worker->content);
    for (char **place = work->places + 1; *place; place++)
        request(worker, *place, key, checksum, compare);
}

static void *handle_keys(void *argument)
{
    struct work *work = argument;
    struct worker worker = {.content = g_byte_array_new()};

    worker.curl = new_handle(&worker);
    for (size_t index; (index = work->next++) < work->key_count;)
        if (work->keys[index][0])
            handle_key(work, &worker, work->keys[index]);
    curl_easy_cleanup(worker.curl);
    g_byte_array_unref(worker.content);
    return NULL;
}

int main(int count, char **arguments)
{
    static struct work work;
    static GThread *threads[THREADS_MAX];
    g_autofree char *list = NULL;
    GError *error = NULL;
    guint64 thread_count;

    if (count < 5 || (strcmp(arguments[1], "copy") != 0 && strcmp(arguments[1], "compare") != 0) ||
        !g_ascii_string_to_unsigned(arguments[2], 10, 1, THREADS_MAX, &thread_count, NULL))
        errx(2, "usage: objects_main copy|compare THREADS LIST FROM [TO]...");
    if (!g_file_get_contents(arguments[3], &list, NULL, &error))
        errx(1, "%s", error->message);
    work.compares = strcmp(arguments[1], "compare") == 0;
    work.keys = g_strsplit(list, "\n", -1);
    work.key_count = g_strv_length(work.keys);
    work.places = arguments + 4;

    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (unsigned index = 0; index < thread_count; index++)
        threads[index] = g_thread_new("objects", handle_keys, &work);
    for (unsigned index = 0; index < thread_count; index++)
        g_thread_join(threads[index]);
    return 0;
}
