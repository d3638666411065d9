#include "controlplane/cli/client.h"

#include "controlplane/base/control.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    QUESTION_MICROSECONDS = 30 * G_USEC_PER_SEC
};

static int connect_in(int fd, const char *home)
{
    int home_fd = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (home_fd < 0)
        return -errno;

    struct sockaddr_un address = control_address(home, home_fd);
    int result = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : -errno;
    close(home_fd);
    return result;
}

static void explain_no_daemon(const char *home, int cause, GError **error)
{
    if (cause == ENOENT || cause == ECONNREFUSED)
        fail(error, EXIT_NO_DAEMON,
             "no daemon is running in the home %s; start spated, or give its --home", home);
    else
        fail(error, EXIT_NO_DAEMON, "cannot reach the daemon in the home %s: %s; %s", home,
             strerror(cause),
             cause == EACCES ? "use sudo, or run spate as the daemon's user" : "check --home");
}

/* A daemon of the user's own that has stopped must not be taken for the service. */
static bool may_mean_service(const char *home)
{
    const char *named = g_getenv("SPATE_HOME");
    g_autofree char *usual = control_default_home();
    g_autofree char *key = g_build_filename(home, "site.key", NULL);

    return !(named && *named) && strcmp(home, usual) == 0 && access(key, F_OK) != 0;
}

static bool reach(int fd, const char *home, GError **error)
{
    int own = fd < 0 ? -errno : connect_in(fd, home);
    int service = fd >= 0 && own != 0 && may_mean_service(home)
                      ? connect_in(fd, CONTROL_SERVICE_FOLDER)
                      : -ENOENT;

    if (own == 0 || service == 0)
        return true;
    if (service == -EACCES)
        return fail(error, EXIT_NO_DAEMON,
                    "you may not use the service's socket in " CONTROL_SERVICE_FOLDER
                    "; use sudo, or join the group " CONTROL_GROUP " and log in again");
    explain_no_daemon(home, -own, error);
    return false;
}

struct client *client_connect(const char *home, GError **error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (!reach(fd, home, error)) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }

    struct client *client = g_new(struct client, 1);
    *client = (struct client){.fd = fd, .input = g_string_new(NULL)};
    return client;
}

void client_free(struct client *client)
{
    if (!client)
        return;
    close(client->fd);
    g_string_free(client->input, TRUE);
    g_free(client);
}

bool client_send(struct client *client, const char *method, json_t *parameters, GError **error)
{
    json_auto_t *request = json_pack("{ss si ss sO}", "jsonrpc", "2.0", "id", 1, "method", method,
                                     "params", parameters);
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    size_t length = strlen(text);

    if (length > (size_t)CONTROL_REQUEST_MIB_MAX << 20)
        return fail(error, EXIT_FAILED, "a request may have at most %d MiB; use fewer patterns",
                    CONTROL_REQUEST_MIB_MAX);
    text[length++] = '\n';
    /* If the daemon has closed, it may have said why, and reading finds out. */
    for (ssize_t done = 0, sent = 0; sent >= 0 && (size_t)done < length; done += sent)
        sent = send(client->fd, text + done, length - done, MSG_NOSIGNAL);
    return true;
}

/* Sets `*value` to the result or the parameters of the first message, if it is whole. */
static bool take_message(struct client *client, json_t **value, bool *is_answer, GError **error)
{
    const char *start = client->input->str + client->taken;
    const char *end = memchr(start, '\n', client->input->len - client->taken);

    if (!end)
        return true;

    json_auto_t *message = json_loadb(start, end - start, 0, NULL);
    const json_t *refusal = json_object_get(json_object_get(message, "error"), "message");
    client->taken += end + 1 - start;
    if (json_is_string(refusal))
        return fail(error, EXIT_FAILED, "%s", json_string_value(refusal));
    *is_answer = !json_object_get(message, "method");
    *value = json_incref(json_object_get(message, *is_answer ? "result" : "params"));
    return *value || fail(error, EXIT_FAILED,
                          "cannot understand the daemon; use the spate that came with it");
}

/* False once the daemon has closed. */
static bool receive(struct client *client)
{
    char buffer[64 * 1024];
    ssize_t got = recv(client->fd, buffer, sizeof buffer, 0);

    g_string_erase(client->input, 0, (gssize)client->taken);
    client->taken = 0;
    if (got > 0)
        g_string_append_len(client->input, buffer, got);
    return got > 0;
}

bool client_read(struct client *client, json_t **result, GError **error)
{
    bool is_answer;

    if (!receive(client))
        return fail(error, EXIT_NO_DAEMON,
                    "the daemon stopped before it answered; start it, and try again");
    return take_message(client, result, &is_answer, error);
}

json_t *client_next_message(struct client *client, bool *is_answer, GError **error)
{
    json_t *value = NULL;

    while (take_message(client, &value, is_answer, error) && !value) {
        if (!receive(client)) {
            fail(error, EXIT_NO_DAEMON, "the daemon stopped; start it, and try again");
            break;
        }
    }
    return value;
}

struct client *client_poll(struct client *first, struct client *second, int64_t deadline)
{
    struct pollfd fds[] = {
        {.fd = first->fd, .events = POLLIN},
        {.fd = second ? second->fd : -1, .events = POLLIN},
    };
    int64_t left;

    do {
        left = MAX(deadline - g_get_monotonic_time(), 0);
        if (poll(fds, G_N_ELEMENTS(fds), (int)MIN(left / 1000 + (left > 0), G_MAXINT)) > 0)
            return fds[0].revents ? first : second;
    } while (left > 0);
    return NULL;
}

int64_t client_question_deadline(void)
{
    return g_get_monotonic_time() + QUESTION_MICROSECONDS;
}

json_t *client_call(const char *home, const char *method, json_t *parameters, int64_t deadline,
                    GError **error)
{
    struct client *client = client_connect(home, error);
    json_t *result = NULL;
    bool going = client && client_send(client, method, parameters, error);

    while (going && !result) {
        if (client_poll(client, NULL, deadline))
            going = client_read(client, &result, error);
        else
            going = fail(error, EXIT_NO_DAEMON,
                         "the daemon in the home %s does not answer; look at its log", home);
    }
    client_free(client);
    return result;
}
