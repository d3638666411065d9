/* One connection to the daemon's control socket. Deadlines are in g_get_monotonic_time(). */
#pragma once

#include "controlplane/cli/failure.h"

#include <jansson.h>
#include <stdint.h>

#define NO_DEADLINE INT64_MAX

struct client {
    int fd;
    GString *input;
    size_t taken; /* of the input */
};

/* If `home` is the default, and no site has been made there, it tries the service's socket too. */
struct client *client_connect(const char *home, GError **error);
void client_free(struct client *client);

typedef struct client owned_client;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_client, client_free)

bool client_send(struct client *client, const char *method, json_t *parameters, GError **error);

/* Reads what has come, and blocks only if nothing has. Sets `*result` once the answer is whole. */
bool client_read(struct client *client, json_t **result, GError **error);

/* Blocks for the next message. Returns the result, or a notification's parameters, or NULL. */
json_t *client_next_message(struct client *client, bool *is_answer, GError **error);

/* The first of the clients that has input, or NULL at the deadline. `second` may be NULL. */
struct client *client_poll(struct client *first, struct client *second, int64_t deadline);

/* For a call that only asks, and is made now. */
int64_t client_question_deadline(void);

/* Connects, calls, and returns the result or NULL. */
json_t *client_call(const char *home, const char *method, json_t *parameters, int64_t deadline,
                    GError **error);
