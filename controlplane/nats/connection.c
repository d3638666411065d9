/*
 * libnats moves a connection from server to server by itself. The link's thread makes the first
 * one, so as to know why it fails, and a new one when libnats gives up after being refused.
 */
#include "controlplane/nats/connection.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/nats/credentials.h"
#include "controlplane/nats/unsubscribe.h"

#include <openssl/ssl.h>
#include <stdatomic.h>
#include <string.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum {
    CONNECT_MS = 1700, /* libnats holds its lock meanwhile, so a stop may wait as long */
    RETRY_MS = 250,
    RETRY_MAX_MS = 2000,
    PING_MS = 1000,
    PINGS_UNANSWERED_MAX = 2,
    WRITE_MS = 3000,
    REQUEST_MS = 2000,
    STOP_MS = 2000,
    HURRIED_ANSWER_MS = 1000,
    HURRIED_PING_MS = 50,
};

struct session {
    natsConnection *connection;
    jsCtx *jetstream;
    struct session *earlier; /* closed, but a caller may still hold it */
};

struct nats_link {
    struct nats_address *address;
    char *client_name;
    char *servers; /* as shown */
    void (*changed)(void *context);
    void *context;
    GThread *thread;
    struct session *_Atomic session;
    _Atomic uint64_t outages;

    GMutex lock;
    GCond stirred;
    char *trouble;
    bool has_ended; /* libnats has made its last call for the session */
    bool is_hurried;
    bool is_closing;
};

static atomic_bool is_library_open;

/*
 * Once it has used TLS, libnats frees OpenSSL's list of these at exit, and OpenSSL then crashes as
 * it frees it again. TLS here compresses nothing. The list is kept, since contexts point to it.
 */
static void hide_compression_methods(void)
{
    static STACK_OF(SSL_COMP) * hidden G_GNUC_UNUSED __attribute__((used));

    if (SSL_COMP_get_compression_methods())
        hidden = SSL_COMP_set0_compression_methods(NULL);
}

/* Takes over `trouble`. */
static void set_trouble(struct nats_link *link, char *trouble)
{
    g_mutex_lock(&link->lock);
    bool tells = !link->is_closing && !trouble != !link->trouble;
    link->outages += trouble && !link->trouble;
    g_free(link->trouble);
    link->trouble = trouble;
    g_mutex_unlock(&link->lock);
    if (tells && link->changed)
        link->changed(link->context);
}

static void on_lost(natsConnection *connection, void *context)
{
    struct nats_link *link = context;

    (void)connection;
    set_trouble(link, g_strdup_printf("lost the connection to NATS at %s, and trying again; check "
                                      "the servers and the network",
                                      link->servers));
}

static void on_back(natsConnection *connection, void *context)
{
    (void)connection;
    set_trouble(context, NULL);
}

static void on_ended(natsConnection *connection, void *context)
{
    struct nats_link *link = context;

    on_lost(connection, link);
    g_mutex_lock(&link->lock);
    link->has_ended = true;
    g_cond_broadcast(&link->stirred);
    g_mutex_unlock(&link->lock);
}

/* To the caller, a request that the user may not make only seems to go unanswered. */
static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                     void *context)
{
    static _Atomic int64_t quiet_until;
    const char *text = NULL;

    (void)subscription, (void)context;
    if (status != NATS_NOT_PERMITTED || g_get_monotonic_time() < quiet_until)
        return;
    quiet_until = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;
    natsConnection_GetLastError(connection, &text);
    log_warning("NATS says: %s; widen the user's permissions", text ?: "not permitted");
}

static natsOptions *options_of(struct nats_link *link, GError **error)
{
    GStrv servers = link->address->servers;
    natsOptions *options;

    /* These fail only for want of memory. With no server, libnats would turn to localhost. */
    if (!servers[0] || natsOptions_Create(&options) != NATS_OK ||
        natsOptions_SetServers(options, (const char **)servers, (int)g_strv_length(servers)))
        g_error("cannot set up libnats");
    natsOptions_SetName(options, link->client_name);
    natsOptions_SetTimeout(options, CONNECT_MS);
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, RETRY_MS);
    natsOptions_SetReconnectJitter(options, RETRY_MS / 2, RETRY_MS);
    natsOptions_SetReconnectBufSize(options, 1); /* 0 would mean 8 MiB */
    natsOptions_SetFailRequestsOnDisconnect(options, true);
    natsOptions_SetPingInterval(options, PING_MS);
    natsOptions_SetMaxPingsOut(options, PINGS_UNANSWERED_MAX);
    natsOptions_SetWriteDeadline(options, WRITE_MS);
    natsOptions_SetDisconnectedCB(options, on_lost, link);
    natsOptions_SetReconnectedCB(options, on_back, link);
    natsOptions_SetClosedCB(options, on_ended, link);
    natsOptions_SetErrorHandler(options, on_error, NULL);
    if (nats_credentials_load(options, link->address, error))
        return options;
    natsOptions_Destroy(options);
    return NULL;
}

static const char *advice_for(natsStatus status)
{
    switch (status) {
    case NATS_CONNECTION_AUTH_FAILED:
        return "check user= and password_file=, token_file= or creds_file=";
    case NATS_SSL_ERROR:
    case NATS_SECURE_CONNECTION_WANTED:
    case NATS_SECURE_CONNECTION_REQUIRED:
        return "check the server's TLS and name, ca_file=, cert_file= and key_file=";
    default:
        return "check the URL, the servers and the network";
    }
}

static void begin_session(struct nats_link *link, natsConnection *connection)
{
    struct session *session = g_new(struct session, 1);
    jsOptions options;

    *session = (struct session){connection, .earlier = link->session};
    jsOptions_Init(&options);
    options.Wait = REQUEST_MS;
    if (natsConnection_JetStream(&session->jetstream, connection, &options) != NATS_OK)
        g_error("cannot set up libnats");
    link->session = session;
    set_trouble(link, NULL);
    /* It may have been lost already, and that news overwritten. */
    if (natsConnection_Status(connection) != NATS_CONN_STATUS_CONNECTED)
        on_lost(connection, link);
}

/* Reads the files anew, so a secret that has been replaced is taken up. */
static bool connect_once(struct nats_link *link)
{
    g_autoptr(GError) error = NULL;
    natsOptions *options = options_of(link, &error);
    natsConnection *connection = NULL;

    if (!options) {
        set_trouble(link, g_strdup(error->message));
        return false;
    }

    natsStatus status = natsConnection_Connect(&connection, options);
    if (status == NATS_OK) {
        begin_session(link, connection);
    } else {
        g_autofree char *why = nats_explain(status, 0);

        set_trouble(link, g_strdup_printf("cannot connect to NATS at %s: %s; %s", link->servers,
                                          why, advice_for(status)));
    }
    natsOptions_Destroy(options);
    return status == NATS_OK;
}

/* False if the link is closing, or is down and has no time to come back. */
static bool rest(struct nats_link *link, int64_t milliseconds)
{
    int64_t end = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;

    g_mutex_lock(&link->lock);
    while (!link->is_closing && g_cond_wait_until(&link->stirred, &link->lock, end))
        continue;
    bool goes_on = !link->is_closing && !(link->is_hurried && link->trouble);
    g_mutex_unlock(&link->lock);
    return goes_on;
}

static bool answers_until_closing(struct nats_link *link)
{
    for (bool goes_on = true;; goes_on = rest(link, HURRIED_PING_MS)) {
        g_autofree char *trouble = nats_link_trouble(link);

        if (trouble ||
            natsConnection_FlushTimeout(link->session->connection, HURRIED_ANSWER_MS) != NATS_OK)
            return false;
        if (!goes_on)
            return true;
    }
}

static void outlast_session(struct nats_link *link)
{
    g_mutex_lock(&link->lock);
    while (!link->has_ended && !link->is_closing && !link->is_hurried)
        g_cond_wait(&link->stirred, &link->lock);
    bool is_hurried = link->is_hurried;
    g_mutex_unlock(&link->lock);

    if (is_hurried && !answers_until_closing(link))
        log_warning("stopping without NATS at %s, which does not answer", link->servers);
    natsConnection_Close(link->session->connection);

    g_mutex_lock(&link->lock);
    while (!link->has_ended)
        g_cond_wait(&link->stirred, &link->lock);
    link->has_ended = false;
    g_mutex_unlock(&link->lock);
}

static void *stay_connected(void *context)
{
    struct nats_link *link = context;

    for (int64_t pause = 0; rest(link, pause); pause = MIN(pause + RETRY_MS, RETRY_MAX_MS)) {
        if (connect_once(link)) {
            outlast_session(link);
            pause = 0;
        }
    }
    return NULL;
}

static void free_link(struct nats_link *link)
{
    for (struct session *session = link->session, *earlier; session; session = earlier) {
        earlier = session->earlier;
        jsCtx_Destroy(session->jetstream);
        natsConnection_Destroy(session->connection);
        g_free(session);
    }
    nats_address_free(link->address);
    g_free(link->client_name);
    g_free(link->servers);
    g_free(link->trouble);
    g_mutex_clear(&link->lock);
    g_cond_clear(&link->stirred);
    g_free(link);
}

struct nats_link *nats_link_open(const struct nats_address *address, const char *client_name,
                                 void (*changed)(void *context), void *context, GError **error)
{
    struct nats_link *link = g_new0(struct nats_link, 1);

    if (!atomic_exchange(&is_library_open, true))
        hide_compression_methods();
    link->address = nats_address_copy(address);
    link->client_name =
        g_strcanon(g_strdup(client_name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS " -.:", '_');
    link->servers = g_strjoinv(", ", address->servers);
    link->trouble = g_strdup_printf("connecting to NATS at %s", link->servers);
    link->changed = changed;
    link->context = context;
    g_mutex_init(&link->lock);
    g_cond_init(&link->stirred);

    natsOptions *trial = options_of(link, error);
    if (!trial) {
        free_link(link);
        return NULL;
    }
    natsOptions_Destroy(trial);
    link->thread = g_thread_new("nats link", stay_connected, link);
    return link;
}

void nats_link_hurry(struct nats_link *link)
{
    g_mutex_lock(&link->lock);
    link->is_hurried = true;
    g_cond_broadcast(&link->stirred);
    g_mutex_unlock(&link->lock);
}

void nats_link_close(struct nats_link *link)
{
    g_mutex_lock(&link->lock);
    link->is_closing = true;
    g_cond_broadcast(&link->stirred);
    g_mutex_unlock(&link->lock);
    g_thread_join(link->thread);
    free_link(link);
}

natsConnection *nats_link_connection(struct nats_link *link)
{
    struct session *session = link->session;

    return session ? session->connection : NULL;
}

jsCtx *nats_link_jetstream(struct nats_link *link)
{
    struct session *session = link->session;

    return session ? session->jetstream : NULL;
}

uint64_t nats_link_outages(struct nats_link *link)
{
    return link->outages;
}

char *nats_link_trouble(struct nats_link *link)
{
    g_mutex_lock(&link->lock);
    char *trouble = g_strdup(link->trouble);
    g_mutex_unlock(&link->lock);
    return trouble;
}

jsCtx *nats_link_jetstream_if_up(struct nats_link *link, GError **error)
{
    g_autofree char *trouble = nats_link_trouble(link);

    if (!trouble)
        return nats_link_jetstream(link);
    error_set(error, "%s", trouble);
    error_mark_outage(error);
    return NULL;
}

char *nats_explain(natsStatus status, jsErrCode code)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);

    if (status == NATS_NO_RESPONDERS)
        return g_strdup("JetStream does not answer: it has no leader, or is not enabled");
    if (code == JSNotEnabledErr || code == JSNotEnabledForAccountErr)
        return g_strdup("JetStream is not enabled for this server or account");
    if (status == NATS_TIMEOUT)
        return g_strdup("no answer in time");
    if (last != status || !text || !*text)
        return g_strdup(natsStatus_GetText(status));

    /* libnats begins with the place in its own source. */
    const char *place_end = *text == '(' ? strstr(text, "): ") : NULL;
    return text_printable(place_end ? place_end + 3 : text);
}

void nats_stop(void)
{
    if (!atomic_exchange(&is_library_open, false))
        return;
    nats_free_unsubscribed();
#ifdef __SANITIZE_ADDRESS__
    /* A thread of libnats frees messages. Once that has ended, a late one would pass for a leak. */
    __lsan_do_leak_check();
#endif
    nats_CloseAndWait(STOP_MS);
}
