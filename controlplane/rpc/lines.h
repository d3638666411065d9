/*
 * The control socket as lines of text. A client's next line is read only when its last is answered
 * and the answer has left, so each client costs one line and one answer of memory at most,
 * beside what line_send() is given.
 *
 * Root and the daemon's user are owners, and all others readers. Each kind has limits of its own,
 * and readers take turns within a share of the thread's time, so they cannot crowd an owner out.
 */
#pragma once

#include "controlplane/config/home.h"

#include <event2/event.h>

struct line_server;
struct line_client;

struct line_limits {
    size_t line_max;
    unsigned clients_max; /* at which one that has long been idle makes way, if there is one */
    const char *refusal;  /* the line for a client too many; copied */
};

struct line_options {
    struct event_base *base;
    const struct home *home;
    struct line_limits owners;
    struct line_limits readers;
    /* `line` is valid during the call, and NULL if it was too long. Empty lines are left out. */
    void (*on_line)(void *context, struct line_client *client, const char *line, size_t length);
    void *context;
};

struct line_server *line_listen(const struct line_options *options, GError **error);
/* Listens at `path` too, for CONTROL_GROUP as well. */
bool line_share(struct line_server *server, const char *path, GError **error);
void line_close(struct line_server *server);

bool line_is_from_reader(const struct line_client *client);

/* Until the line is answered: `gone` runs if the client is dropped, and no answer may follow. */
void line_on_gone(struct line_client *client, void (*gone)(void *context), void *context);

/* Ends the wait for the last line. `text` is NULL to say nothing. Runs no callback. */
void line_answer(struct line_client *client, const char *text);

/* Until the line is answered: says `text`, and goes on waiting. Runs no callback. */
void line_send(struct line_client *client, const char *text);
/* The bytes that have not yet left. */
size_t line_backlog(const struct line_client *client);
/* Until the line is answered: `drained` runs when all has left, with the context of `gone`. */
void line_on_drained(struct line_client *client, void (*drained)(void *context));
