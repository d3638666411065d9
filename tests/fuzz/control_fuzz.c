/* A client's bytes on a control socket of the target's own, up to the call of a method. */
#include "controlplane/base/control.h"
#include "controlplane/rpc/rpc.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static struct event_base *base;
static struct rpc_server *server;
static struct home home;
static unsigned calls;

static void handle(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    (void)context;
    calls++;
    if (strcmp(method, "status") == 0)
        rpc_reply(call, json_incref(parameters));
    else
        rpc_fail(call, CONTROL_REFUSED, "there is no method %s", method);
}

static int dial(void)
{
    if (!server) {
        home = (struct home){(char *)fuzz_directory(), fuzz_directory_fd()};
        signal(SIGPIPE, SIG_IGN);
        base = event_base_new();
        server = rpc_listen(base, &home, handle, NULL, NULL);
    }

    struct sockaddr_un address = control_address(home.path, home.fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    g_assert_no_errno(connect(fd, (struct sockaddr *)&address, sizeof(address)));
    return fd;
}

/* Until the server hangs up. One that never does makes the run time out. */
static GString *collect_answers(int fd)
{
    GString *answers = g_string_new(NULL);
    char buffer[4096];
    ssize_t length;

    while ((length = read(fd, buffer, sizeof(buffer))) != 0) {
        if (length > 0)
            g_string_append_len(answers, buffer, length);
        else if (errno == EAGAIN)
            event_base_loop(base, EVLOOP_ONCE);
        else
            break;
    }
    return answers;
}

static void check_answer(const char *line)
{
    json_auto_t *answer = json_loads(line, 0, NULL);
    const char *message =
        json_string_value(json_object_get(json_object_get(answer, "error"), "message"));

    g_assert(json_object_get(answer, "id") && !message != !json_object_get(answer, "result"));
    fuzz_assert_printable(message ? message : "");
}

static bool read_requests(struct bytes input, struct encoder *again)
{
    int fd = dial();

    (void)again;
    calls = 0;
    g_assert_no_errno((int)write(fd, input.data, input.length));
    shutdown(fd, SHUT_WR);

    g_autoptr(GString) answers = collect_answers(fd);
    g_auto(GStrv) lines = g_strsplit(answers->str, "\n", -1);

    for (char **line = lines; *line && **line; line++)
        check_answer(*line);
    close(fd);
    return calls > 0;
}

static void sow_requests(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"status\",\"params\":{\"a\":[1]}}\n");
    fuzz_seed_text("{\"jsonrpc\":\"2.0\",\"method\":\"x\",\"params\":[]}\r\n\n[1]\n"
                   "{\"jsonrpc\":\"2.0\",\"id\":\"\\u001b\",\"method\":\"\\n\"}\n");
}

const struct fuzz_parser fuzz_parsers[] = {
    {"requests", read_requests, sow_requests},
    {0},
};
