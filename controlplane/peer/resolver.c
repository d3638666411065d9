/*
 * getaddrinfo() cannot be interrupted, so a name is looked up on a thread that nobody waits for.
 * The thread shares nothing with the loop but a socket pair, which carries its answer.
 */
#include "controlplane/peer/resolver.h"

#include "controlplane/peer/endpoint.h"

#include <glib.h>
#include <netdb.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

struct question {
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    int family;
    int answer_socket;
};

struct lookup {
    struct event *ready;
    int answer_socket; /* -1 if `result` was known at once */
    struct lookup_result result;
    lookup_done_fn *done;
    void *context;
};

static void split_address(const char *address, struct question *question)
{
    const char *colon = strrchr(address, ':');
    size_t brackets = address[0] == '[';

    g_assert(colon);
    g_snprintf(question->host, sizeof(question->host), "%.*s",
               (int)(colon - address - 2 * brackets), address + brackets);
    g_strlcpy(question->port, colon + 1, sizeof(question->port));
}

static void resolve(const struct question *question, int flags, struct lookup_result *result)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    struct addrinfo *found;

    *result = (struct lookup_result){0};
    result->error = getaddrinfo(question->host, question->port, &hints, &found);
    if (result->error != 0)
        return;
    for (struct addrinfo *at = found; at && result->count < LOOKUP_ADDRESSES_MAX;
         at = at->ai_next) {
        struct sockaddr_storage address = {0};

        memcpy(&address, at->ai_addr, at->ai_addrlen);
        endpoint_unmap(&address);
        if (question->family == AF_UNSPEC || question->family == address.ss_family)
            result->addresses[result->count++] = address;
    }
    freeaddrinfo(found);
    if (result->count == 0)
        result->error = EAI_ADDRFAMILY;
}

static void *answer_question(void *argument)
{
    g_autofree struct question *question = argument;
    struct lookup_result result;

    resolve(question, 0, &result);
    (void)send(question->answer_socket, &result, sizeof(result), MSG_NOSIGNAL);
    close(question->answer_socket);
    return NULL;
}

/* Returns the socket that the answer will arrive on, or -1. */
static int ask_on_a_thread(const struct question *question)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    struct question *copy = g_memdup2(question, sizeof(*question));
    copy->answer_socket = ends[1];
    GThread *thread = g_thread_try_new("lookup", answer_question, copy, NULL);
    if (!thread) {
        g_free(copy);
        close(ends[0]);
        close(ends[1]);
        return -1;
    }
    g_thread_unref(thread);
    return ends[0];
}

static void on_ready(evutil_socket_t answer_socket, short what, void *argument)
{
    struct lookup *lookup = argument;

    (void)what;
    if (answer_socket >= 0)
        (void)recv(answer_socket, &lookup->result, sizeof(lookup->result), MSG_DONTWAIT);
    lookup->done(lookup->context, &lookup->result);
    lookup_cancel(lookup);
}

struct lookup *lookup_start(struct event_base *base, const char *address, int family,
                            lookup_done_fn *done, void *context)
{
    struct lookup *lookup = g_new(struct lookup, 1);
    struct question question = {.family = family};

    *lookup = (struct lookup){.answer_socket = -1, .done = done, .context = context};
    split_address(address, &question);
    resolve(&question, AI_NUMERICHOST, &lookup->result);
    if (lookup->result.error == EAI_NONAME) {
        lookup->result.error = EAI_AGAIN; /* unless an answer comes */
        lookup->answer_socket = ask_on_a_thread(&question);
    }
    lookup->ready = event_new(base, lookup->answer_socket, EV_READ, on_ready, lookup);
    if (lookup->answer_socket >= 0)
        event_add(lookup->ready, NULL);
    else
        event_active(lookup->ready, EV_READ, 0);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    event_free(lookup->ready);
    if (lookup->answer_socket >= 0)
        close(lookup->answer_socket);
    g_free(lookup);
}
