#include "controlplane/store/s3/transfer.h"

#include "controlplane/base/version.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

enum {
    REPLY_MAX = 16 << 20,
    COMPLAINT_MAX = 64 << 10,
    HEADER_BYTES_MAX = 256 << 10,
    SMALL_BUFFER_BYTES = 32 << 10,
    LARGE_BUFFER_BYTES = 256 << 10,
    UNSENT_BYTES = 1 << 20,
    CONNECT_MS_MIN = 5000,
    KEEP_ALIVE_SECONDS = 15,
};

static void stop(struct transfer *transfer, int error, const char *problem)
{
    transfer->is_stopped = true;
    outcome_set(transfer->request, error, "%s", problem);
}

static bool stops_for_term(struct transfer *transfer)
{
    if (!write_term_forbids(transfer->term, transfer->request))
        return false;
    stop(transfer, -STORE_ELEASE, store_strerror(STORE_ELEASE));
    return true;
}

static void forget_reply(struct s3_request *request)
{
    request->status = 0;
    g_ptr_array_set_size(request->reply_headers, 0);
    g_byte_array_set_size(request->reply, 0);
}

/* libcurl asks again by itself if a connection that it had kept turns out to be closed. */
static int on_connected(void *context, char *address, char *own_address, int port, int own_port)
{
    (void)address;
    (void)own_address;
    (void)port;
    (void)own_port;
    struct transfer *transfer = context;
    if (stops_for_term(transfer))
        return CURL_PREREQFUNC_ABORT;
    if (transfer->asked_at)
        transfer->request->attempts++;
    transfer->asked_at = g_get_monotonic_time();
    transfer->sent = 0;
    transfer->has_moved = true;
    return CURL_PREREQFUNC_OK;
}

/* Unbounded, the kernel takes whole objects: no back-pressure, and no telling what has left. */
static int on_opened(void *context G_GNUC_UNUSED, curl_socket_t socket,
                     curlsocktype purpose G_GNUC_UNUSED)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_BYTES}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

/* libcurl would ask again without the headers that `fill` has added. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    (void)origin;
    struct transfer *transfer = context;
    if (transfer->request->headers->len != transfer->signed_count)
        return CURL_SEEKFUNC_FAIL;
    transfer->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static void add_header(struct s3_request *request, const char *line, const char *colon,
                       const char *end)
{
    const char *value = colon + 1;
    while (value < end && g_ascii_isspace(*value))
        value++;
    while (end > value && g_ascii_isspace(end[-1]))
        end--;
    g_ptr_array_add(request->reply_headers, g_ascii_strdown(line, colon - line));
    g_ptr_array_add(request->reply_headers, g_strndup(value, end - value));
}

static size_t on_header(char *line, size_t size, size_t length, void *context)
{
    (void)size;
    struct transfer *transfer = context;
    struct s3_request *request = transfer->request;
    transfer->has_moved = true;
    transfer->header_bytes += length;
    if (transfer->header_bytes > HEADER_BYTES_MAX) {
        stop(transfer, -STORE_ESERVER, "the server's headers are too long");
        return 0;
    }
    const char *colon = memchr(line, ':', length);
    if (length > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0) {
        long status = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
        forget_reply(request);
        request->status = (int)status;
        if (transfer->manner.asks_why && status / 100 == 2) {
            stop(transfer, -STORE_ESERVER, "the server refuses a HEAD, but not a GET");
            return 0;
        }
    } else if (colon) {
        add_header(request, line, colon, line + length);
    }
    return length;
}

static size_t hand_over(struct transfer *transfer, struct bytes data)
{
    int result = transfer->request->take(transfer->request, transfer->received, data);
    if (result < 0) {
        stop(transfer, result, store_strerror(result));
        return 0;
    }
    if (result == 0) {
        transfer->is_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    transfer->received += data.length;
    return data.length;
}

static size_t on_body(char *data, size_t size, size_t length, void *context)
{
    (void)size;
    struct transfer *transfer = context;
    struct s3_request *request = transfer->request;
    bool is_success = request->status / 100 == 2;
    transfer->has_moved = true;
    if (length == 0)
        return 0;
    if (is_success && request->take)
        return hand_over(transfer, (struct bytes){(const uint8_t *)data, length});
    transfer->received += length;
    if (transfer->received > (is_success && request->reply_max ? request->reply_max : REPLY_MAX)) {
        stop(transfer, -STORE_ESERVER, "the server's answer is too long");
        return 0;
    }
    if (is_success || request->reply->len < COMPLAINT_MAX)
        g_byte_array_append(request->reply, (const uint8_t *)data, length);
    return length;
}

static size_t on_room(char *to, size_t size, size_t room, void *context)
{
    (void)size;
    struct transfer *transfer = context;
    struct s3_request *request = transfer->request;
    transfer->has_moved = true;
    room = MIN(room, request->body.length - transfer->sent);
    if (room == 0)
        return 0;
    if (stops_for_term(transfer))
        return CURL_READFUNC_ABORT;
    ssize_t filled = request->fill(request, transfer->sent, (uint8_t *)to, room);
    if (filled < 0) {
        stop(transfer, (int)filled, store_strerror((int)filled));
        return CURL_READFUNC_ABORT;
    }
    if (filled == 0) {
        transfer->is_paused = true;
        return CURL_READFUNC_PAUSE;
    }
    transfer->sent += filled;
    return filled;
}

static void set_callbacks(struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_opened);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
}

struct transfer *transfer_new(const struct endpoint *endpoint, CURLSH *sessions,
                              const struct write_term *term)
{
    struct transfer *transfer = g_new0(struct transfer, 1);
    transfer->term = term;
    CURL *easy = transfer->easy = curl_easy_init();
    set_callbacks(transfer);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "spate/" SPATE_VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)MAX(endpoint->patience_us / 3000, CONNECT_MS_MIN));
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEP_ALIVE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEP_ALIVE_SECONDS / 3);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SHARE, sessions);
    /* With a directory of certificates, libcurl would parse the bundle for each connection. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (endpoint->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, endpoint->ca_file);
    if (endpoint->is_loopback)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    return transfer;
}

void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    credentials_unref(transfer->credentials);
    g_free(transfer);
}

/* Whatever has a body is a POST to libcurl, which then sends a small one with the headers. */
static void set_body(struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    const char *data = request->body.length ? (const char *)request->body.data : "";
    curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.length);
    curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDS,
                     request->fill && request->body.length ? NULL : data);
    if (!s3_request_header(request, "content-type"))
        transfer->headers = curl_slist_append(transfer->headers, "Content-Type:");
    /* A server that refuses a large body may hang up before its reason has been read. */
    bool asks_first = request->attempts > 1 && request->body.length >= TRANSFER_LARGE_BYTES;
    transfer->headers =
        curl_slist_append(transfer->headers, asks_first ? "Expect: 100-continue" : "Expect:");
}

/* libcurl allocates them for each request, and a large one costs a small request dearly. */
static void size_buffers(struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    bool brings_much = request->take && !request->is_endless;
    bool takes_much = request->body.length > SMALL_BUFFER_BYTES;
    curl_easy_setopt(transfer->easy, CURLOPT_BUFFERSIZE,
                     (long)(brings_much ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES));
    curl_easy_setopt(transfer->easy, CURLOPT_UPLOAD_BUFFERSIZE,
                     (long)(takes_much ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES));
}

bool transfer_begin(struct transfer *transfer, struct s3_request *request, struct s3_signer *signer,
                    const struct endpoint *endpoint, struct credentials *credentials,
                    struct manner manner)
{
    curl_slist_free_all(transfer->headers);
    credentials_unref(transfer->credentials);
    *transfer = (struct transfer){
        .easy = transfer->easy,
        .term = transfer->term,
        .request = request,
        .credentials = credentials,
        .headers = curl_slist_append(NULL, "Accept:"),
        .socket = -1,
        .manner = manner,
        .has_moved = true,
    };
    forget_reply(request);
    request->error = 0;
    request->code[0] = '\0';
    g_clear_pointer(&request->problem, g_free);
    if (stops_for_term(transfer))
        return false;
    const char *method = manner.asks_why ? "GET" : request->method;
    const char *url = s3_signer_sign(signer, endpoint, credentials, manner, request, time(NULL),
                                     &transfer->headers);
    if (!url) {
        stop(transfer, -STORE_EMETADATA, "a header holds a character that HTTP does not allow");
        return false;
    }
    transfer->signed_count = request->headers->len;
    size_buffers(transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_URL, url);
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(transfer->easy, CURLOPT_CUSTOMREQUEST, method);
    if (strcmp(method, "HEAD") == 0)
        curl_easy_setopt(transfer->easy, CURLOPT_NOBODY, 1L);
    else if (strcmp(method, "PUT") == 0 || strcmp(method, "POST") == 0)
        set_body(transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
    return true;
}

bool transfer_is_unanswered(const struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    /* A gateway says this when it has stopped waiting for the server. */
    bool is_open = request->status < 200 || request->status == 502 || request->status == 504 ||
                   (request->status == 200 && request->error);
    return transfer->asked_at && is_open &&
           (!request->fill || transfer->sent == request->body.length);
}

CURLcode transfer_resume(struct transfer *transfer)
{
    transfer->is_paused = false;
    transfer->has_moved = true;
    return curl_easy_pause(transfer->easy, CURLPAUSE_CONT);
}

/* On a slow path, what the kernel has taken of a body can be long in leaving. */
static bool is_draining(struct transfer *transfer)
{
    int before = transfer->unsent;
    return transfer->request->body.length > 0 && transfer->socket >= 0 &&
           ioctl(transfer->socket, SIOCOUTQ, &transfer->unsent) == 0 && transfer->unsent != before;
}

int64_t transfer_silence(struct transfer *transfer, int64_t now)
{
    curl_off_t sent = 0;
    if (!transfer->request->fill &&
        curl_easy_getinfo(transfer->easy, CURLINFO_SIZE_UPLOAD_T, &sent) == CURLE_OK) {
        transfer->has_moved |= (uint64_t)sent != transfer->sent;
        transfer->sent = sent;
    }
    if (transfer->has_moved || transfer->is_paused || is_draining(transfer))
        transfer->moved_at = now;
    transfer->has_moved = false;
    return now - transfer->moved_at;
}

enum outcome transfer_judge(struct transfer *transfer, const struct endpoint *endpoint,
                            CURLcode code)
{
    struct s3_request *request = transfer->request;
    if (transfer->is_stopped)
        return transfer->manner.asks_why ? OUTCOME_FAILED : OUTCOME_FINAL;
    if (code == CURLE_OK)
        return outcome_of_reply(request, endpoint, transfer->credentials);
    long os_error = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &os_error);
    request->status = 0;
    return outcome_of_failure(request, endpoint, code, transfer->detail, (int)os_error);
}
