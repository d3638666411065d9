#include "controlplane/peer/reception.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/peer/endpoint.h"
#include "controlplane/peer/reason.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

enum {
    ACCEPT_PAUSE_MS = 100,
    LOG_INTERVAL_SECONDS = 60,
};

struct reception {
    struct local_site *site;
    struct reception_events events;
    int socket;
    struct event *incoming;
    struct event *pause;
    GPtrArray *callers; /* struct handshake, oldest first */
    /* By cause, so that noise of one kind does not hide another. */
    int64_t quiet_until[HANDSHAKE_OTHER_VERSION + 1];
};

static bool may_log(struct reception *reception, enum handshake_end cause)
{
    int64_t now = g_get_monotonic_time();

    if (now < reception->quiet_until[cause])
        return false;
    reception->quiet_until[cause] = now + LOG_INTERVAL_SECONDS * G_TIME_SPAN_SECOND;
    return true;
}

void reception_report_anew(struct reception *reception)
{
    memset(reception->quiet_until, 0, sizeof(reception->quiet_until));
}

static void drop_caller(struct reception *reception, struct handshake *handshake)
{
    g_ptr_array_remove(reception->callers, handshake);
    handshake_free(handshake);
}

void reception_drop_callers(struct reception *reception)
{
    while (reception->callers->len > 0)
        drop_caller(reception, reception->callers->pdata[0]);
}

static void report_refusal(struct reception *reception, const struct handshake_facts *facts,
                           enum handshake_end end)
{
    const struct reception_events *events = &reception->events;
    g_autofree char *reason = NULL;

    if (end == HANDSHAKE_OTHER_VERSION) {
        reason = reason_for_handshake(facts, end);
        events->peer_refused(events->context, &facts->key, reason);
    } else if (may_log(reception, end)) {
        reason = reason_for_stranger(facts, end);
        log_warning("%s", reason);
        if (end == HANDSHAKE_THEIR_KEY_REFUSED || end == HANDSHAKE_OUR_KEY_REFUSED)
            events->stranger_refused(events->context, reason);
    }
}

static void on_ended(void *context, struct handshake *handshake, enum handshake_end end)
{
    struct reception *reception = context;

    if (end >= HANDSHAKE_TIMED_OUT)
        report_refusal(reception, handshake_facts(handshake), end);
    if (end >= HANDSHAKE_FOREIGN)
        handshake_linger(handshake);
    else
        drop_caller(reception, handshake);
}

static void on_greeted(void *context, struct handshake *handshake)
{
    struct reception *reception = context;

    if (reception->events.greeted(reception->events.context, handshake))
        g_ptr_array_remove(reception->callers, handshake);
}

static struct handshake *oldest_of_busiest_origin(const GPtrArray *callers)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    struct handshake *oldest = NULL;
    unsigned most = 0;

    for (unsigned i = callers->len; i-- > 0;) {
        void *origin =
            GSIZE_TO_POINTER(endpoint_origin(&handshake_facts(callers->pdata[i])->address));
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, origin)) + 1;

        g_hash_table_insert(counts, origin, GUINT_TO_POINTER(count));
        if (count >= most) {
            most = count;
            oldest = callers->pdata[i];
        }
    }
    return oldest;
}

/* The socket stays readable while there is no descriptor to accept with; do not spin on it. */
static void pause_accepting(struct reception *reception, int error)
{
    if (may_log(reception, HANDSHAKE_UNREACHABLE))
        log_warning("cannot accept connections from peers: %s", g_strerror(error));
    event_del(reception->incoming);
    start_timer(reception->pause, ACCEPT_PAUSE_MS);
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    struct reception *reception = argument;

    (void)unused, (void)what;
    event_add(reception->incoming, NULL);
}

/* One caller for each turn of the loop, so that a flood cannot keep it from its other work. */
static void on_incoming(evutil_socket_t listening, short what, void *argument)
{
    struct reception *reception = argument;
    const struct handshake_events events = {reception->events.pin, on_greeted, on_ended, reception};
    struct sockaddr_storage address = {0};
    int socket = accept4(listening, (struct sockaddr *)&address, &(socklen_t){sizeof(address)},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)what;
    if (socket < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            pause_accepting(reception, errno);
        return;
    }
    if (reception->callers->len == RECEPTION_CALLERS_MAX) {
        drop_caller(reception, oldest_of_busiest_origin(reception->callers));
        reception->site->refused.handshake++;
    }
    endpoint_unmap(&address);
    g_ptr_array_add(reception->callers,
                    handshake_accept(reception->site, socket, &address, &events));
}

static int listen_at(struct sockaddr_storage *address)
{
    int listening = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = endpoint_size(address);

    if (listening < 0)
        return -errno;
    /* A killed daemon's connections stay in the kernel for a while, and must not hold the port. */
    (void)setsockopt(listening, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->ss_family == AF_INET6)
        (void)setsockopt(listening, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(listening, (struct sockaddr *)address, size) != 0 ||
        listen(listening, SOMAXCONN) != 0 ||
        getsockname(listening, (struct sockaddr *)address, &size) != 0) {
        int error = errno;

        close(listening);
        return -error;
    }
    return listening;
}

static void explain_listen_error(const struct sockaddr_storage *address, int code, GError **error)
{
    g_autofree char *place = endpoint_text(address);

    if (code == EADDRINUSE)
        error_set(error,
                  "cannot listen on %s: the TCP port is in use; stop what uses it, or choose "
                  "another with --listen",
                  place);
    else
        error_set(error, "cannot listen on TCP %s: %s; choose another address with --listen", place,
                  g_strerror(code));
}

struct reception *reception_new(struct local_site *site, const struct reception_events *events,
                                GError **error)
{
    int listening = listen_at(&site->options.listen);

    if (listening < 0) {
        explain_listen_error(&site->options.listen, -listening, error);
        return NULL;
    }
    struct reception *reception = g_new0(struct reception, 1);
    reception->site = site;
    reception->events = *events;
    reception->socket = listening;
    reception->callers = g_ptr_array_new();
    reception->pause = evtimer_new(site->options.base, on_pause_over, reception);
    reception->incoming =
        event_new(site->options.base, listening, EV_READ | EV_PERSIST, on_incoming, reception);
    event_add(reception->incoming, NULL);
    return reception;
}

void reception_free(struct reception *reception)
{
    if (!reception)
        return;
    reception_drop_callers(reception);
    g_ptr_array_unref(reception->callers);
    event_free(reception->incoming);
    event_free(reception->pause);
    close(reception->socket);
    g_free(reception);
}
