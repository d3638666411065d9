/*
 * usage: listing_main PORT KEYS
 *
 * An S3 server on loopback with one bucket, `data`, of that many empty objects. Their names are
 * computed, so it holds nothing. It answers ListObjectsV2, HEAD and GET, and checks no signature.
 * It prints "ready" once it listens. On SIGUSR1 the middle object goes, and it prints that name.
 */
#include <err.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <glib.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKET "/data"
#define EMPTY_ETAG "\"d41d8cd98f00b204e9800998ecf8427e\""
#define AFTER_KEY                                                                  \
    "</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified><ETag>" EMPTY_ETAG \
    "</ETag><Size>0</Size><StorageClass>STANDARD</StorageClass></Contents>"

enum {
    KEYS_MAX = 1000 * 1000 * 1000,
    PAGE_MAX = 1000,
    KEY_ROOM = 64,
};

struct bucket {
    unsigned count;
    unsigned gone; /* `count` while none is */
};

/* In the order of their numbers, a thousand to a folder. No character needs an escape. */
static void name_key(char key[KEY_ROOM], unsigned number)
{
    snprintf(key, KEY_ROOM, "archive/%04u/%02u/object-%09u.dat", number / 100000,
             number / 1000 % 100, number);
}

/* The first key whose first `length` bytes come after the text, or else equal it. */
static unsigned find(const struct bucket *bucket, const char *text, size_t length, bool may_equal)
{
    unsigned low = 0, high = bucket->count;
    char key[KEY_ROOM];

    while (low < high) {
        unsigned middle = low + (high - low) / 2;
        name_key(key, middle);
        if (strncmp(key, text, length) >= (may_equal ? 0 : 1))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static const char *parameter(const struct evkeyvalq *query, const char *name, const char *usual)
{
    const char *value = evhttp_find_header(query, name);

    return value ? value : usual;
}

/* Appends a key, or the folder that holds it, and returns the next number. */
static unsigned add_entry(const struct bucket *bucket, GString *page, unsigned number,
                          const char *prefix, const char *delimiter)
{
    char key[KEY_ROOM];

    name_key(key, number);
    char *end = *delimiter ? strstr(key + strlen(prefix), delimiter) : NULL;
    if (!end) {
        g_string_append(g_string_append(g_string_append(page, "<Contents><Key>"), key), AFTER_KEY);
        return number + 1;
    }
    end[strlen(delimiter)] = '\0';
    g_string_append_printf(page, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", key);
    return find(bucket, key, strlen(key), false);
}

static void list(const struct bucket *bucket, const struct evkeyvalq *query, struct evbuffer *body)
{
    const char *prefix = parameter(query, "prefix", "");
    const char *delimiter = parameter(query, "delimiter", "");
    const char *token = parameter(query, "continuation-token", NULL);
    unsigned long most = strtoul(parameter(query, "max-keys", "1000"), NULL, 10);
    unsigned first = find(bucket, prefix, strlen(prefix), true);
    unsigned end = find(bucket, prefix, strlen(prefix), false);
    unsigned next = token ? strtoul(token, NULL, 10)
                          : find(bucket, parameter(query, "start-after", ""), KEY_ROOM, false);
    g_autoptr(GString) page = g_string_new("<ListBucketResult><Name>data</Name>");
    unsigned count = 0;

    for (next = MAX(next, first);; count++) {
        next += next == bucket->gone;
        if (next >= end || count == most || count == PAGE_MAX)
            break;
        next = add_entry(bucket, page, next, prefix, delimiter);
    }
    if (next < end)
        g_string_append_printf(page, "<NextContinuationToken>%u</NextContinuationToken>", next);
    g_string_append_printf(
        page, "<KeyCount>%u</KeyCount><IsTruncated>%s</IsTruncated></ListBucketResult>", count,
        next < end ? "true" : "false");
    evbuffer_add(body, page->str, page->len);
}

static bool holds(const struct bucket *bucket, const char *wanted)
{
    unsigned number = find(bucket, wanted, KEY_ROOM, true);
    char key[KEY_ROOM];

    name_key(key, number);
    return number < bucket->count && number != bucket->gone && strcmp(key, wanted) == 0;
}

static int refuse(struct evbuffer *body, int status, const char *code)
{
    evbuffer_add_printf(body, "<Error><Code>%s</Code></Error>", code);
    return status;
}

static int answer(const struct bucket *bucket, struct evhttp_request *request,
                  const struct evkeyvalq *query, struct evbuffer *body)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    if (strcmp(path, BUCKET) == 0 || strcmp(path, BUCKET "/") == 0) {
        if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
            return HTTP_OK;
        if (!parameter(query, "list-type", NULL))
            return refuse(body, HTTP_NOTIMPLEMENTED, "NotImplemented");
        list(bucket, query, body);
        return HTTP_OK;
    }
    if (!g_str_has_prefix(path, BUCKET "/"))
        return refuse(body, HTTP_NOTFOUND, "NoSuchBucket");
    if (!holds(bucket, path + strlen(BUCKET "/")))
        return refuse(body, HTTP_NOTFOUND, "NoSuchKey");
    evhttp_add_header(headers, "ETag", EMPTY_ETAG);
    evhttp_add_header(headers, "Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT");
    evhttp_add_header(headers, "Content-Length", "0");
    return HTTP_OK;
}

static void serve(struct evhttp_request *request, void *bucket)
{
    const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    struct evkeyvalq query;

    evhttp_parse_query_str(text ? text : "", &query);
    int status = answer(bucket, request, &query, body);
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_send_reply(request, status, NULL, NULL);
    evhttp_clear_headers(&query);
}

static void remove_middle(evutil_socket_t signal_number, short events, void *context)
{
    struct bucket *bucket = context;
    char key[KEY_ROOM];

    (void)signal_number;
    (void)events;
    bucket->gone = bucket->count / 2;
    name_key(key, bucket->gone);
    puts(key);
}

int main(int count, char **arguments)
{
    guint64 port, keys;

    if (count != 3 || !g_ascii_string_to_unsigned(arguments[1], 10, 1, UINT16_MAX, &port, NULL) ||
        !g_ascii_string_to_unsigned(arguments[2], 10, 1, KEYS_MAX, &keys, NULL))
        errx(2, "usage: listing_main PORT KEYS");

    struct bucket bucket = {.count = keys, .gone = keys};
    struct event_base *base = event_base_new();
    struct evhttp *http = evhttp_new(base);
    struct evhttp_bound_socket *bound = evhttp_bind_socket_with_handle(http, "127.0.0.1", port);
    if (!bound)
        err(1, "cannot listen on port %s", arguments[1]);
    /* Connections inherit it. Without it a page's last packet would wait for an acknowledgement. */
    setsockopt(evhttp_bound_socket_get_fd(bound), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_gencb(http, serve, &bucket);
    evsignal_add(evsignal_new(base, SIGUSR1, remove_middle, &bucket), NULL);
    puts("ready");
    return event_base_dispatch(base);
}
