#include "tests/unit/nic/endpoint.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ENDPOINTS_MAX = 8,
    PATIENCE_SECONDS = 20,
    PAUSE_MICROSECONDS = 2000,
    ATTEMPTS = PATIENCE_SECONDS * 1000000 / PAUSE_MICROSECONDS,
    EXCHANGED = 100,
};

static struct endpoint running[ENDPOINTS_MAX];

static struct endpoint *find_running(pid_t process)
{
    size_t i = 0;
    while (i + 1 < ENDPOINTS_MAX && running[i].process != process)
        i++;
    assert_int_equal(running[i].process, process);
    return &running[i];
}

static int reap(const struct endpoint *endpoint)
{
    int status;
    assert_int_equal(waitpid(endpoint->process, &status, 0), endpoint->process);
    close(endpoint->channel);
    find_running(endpoint->process)->process = 0;
    return status;
}

int endpoint_try_start(struct endpoint *endpoint, struct endpoint_options options)
{
    int channels[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channels), 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(channels[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    fflush(NULL);
    pid_t process = fork();
    assert_true(process >= 0);
    if (process == 0) {
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test */
        exit(endpoint_serve(channels[1], &options));
    }
    close(channels[1]);
    *find_running(0) = (struct endpoint){.process = process, .channel = channels[0]};

    struct endpoint_greeting greeting;
    assert_int_equal(read(channels[0], &greeting, sizeof greeting), sizeof greeting);
    *endpoint = greeting.endpoint;
    endpoint->process = process;
    endpoint->channel = channels[0];
    if (greeting.result < 0)
        assert_int_equal(reap(endpoint), 0);
    return greeting.result;
}

struct endpoint endpoint_start(struct endpoint_options options)
{
    struct endpoint endpoint;
    if (endpoint_try_start(&endpoint, options) < 0)
        fail_msg("%s", endpoint.error);
    return endpoint;
}

static void give_order(const struct endpoint *endpoint, struct endpoint_order order)
{
    assert_int_equal(send(endpoint->channel, &order, sizeof order, MSG_NOSIGNAL), sizeof order);
}

void endpoint_stop(struct endpoint *endpoint)
{
    give_order(endpoint, (struct endpoint_order){.kind = ENDPOINT_STOP});
    assert_int_equal(reap(endpoint), 0);
}

void endpoint_kill(struct endpoint *endpoint)
{
    kill(endpoint->process, SIGKILL);
    reap(endpoint);
}

void endpoint_pause(const struct endpoint *endpoint)
{
    kill(endpoint->process, SIGSTOP);
    assert_int_equal(waitpid(endpoint->process, NULL, WUNTRACED), endpoint->process);
}

void endpoint_resume(const struct endpoint *endpoint)
{
    kill(endpoint->process, SIGCONT);
}

int endpoint_kill_all(void **state)
{
    (void)state;
    for (size_t i = 0; i < ENDPOINTS_MAX; i++)
        if (running[i].process)
            endpoint_kill(&running[i]);
    return 0;
}

void endpoint_send(const struct endpoint *endpoint, struct sockaddr_storage destination,
                   uint64_t count, size_t size)
{
    give_order(endpoint, (struct endpoint_order){ENDPOINT_SEND, destination, count, size});
}

static struct endpoint_status status_after(const struct endpoint *endpoint, uint64_t intact)
{
    struct endpoint_status status;
    give_order(endpoint, (struct endpoint_order){.kind = ENDPOINT_REPORT, .count = intact});
    assert_int_equal(read(endpoint->channel, &status, sizeof status), sizeof status);
    assert_int_equal(status.damaged, 0);
    return status;
}

struct endpoint_status endpoint_status(const struct endpoint *endpoint)
{
    return status_after(endpoint, 0);
}

void endpoint_await_unprompted(const struct endpoint *endpoint, uint64_t intact)
{
    status_after(endpoint, intact);
}

struct endpoint_status endpoint_await(const struct endpoint *endpoint, size_t offset,
                                      uint64_t least)
{
    for (int attempt = 0;; attempt++) {
        struct endpoint_status status = endpoint_status(endpoint);
        uint64_t value;
        memcpy(&value, (char *)&status + offset, sizeof value);
        if (value >= least)
            return status;
        if (attempt == ATTEMPTS)
            fail_msg("the counter at %zu stopped at %lu, short of %lu", offset, value, least);
        usleep(PAUSE_MICROSECONDS);
    }
}

void endpoint_assert_idle(const struct endpoint *endpoint)
{
    uint64_t before = endpoint_status(endpoint).wakeups;
    usleep(200000);
    assert_in_range(endpoint_status(endpoint).wakeups - before, 0, 2);
}

void endpoint_get_through(const struct endpoint *from, const struct endpoint *to,
                          struct sockaddr_storage destination)
{
    endpoint_send(from, destination, 0, 1);
    uint64_t before = endpoint_status(to).intact;
    for (int attempt = 0; endpoint_status(to).intact == before; attempt++) {
        assert_true(attempt < ATTEMPTS / 5);
        endpoint_send(from, destination, 1, 100);
        usleep(5 * PAUSE_MICROSECONDS);
    }
}

static struct endpoint_status deliver(const struct endpoint *from, const struct endpoint *to,
                                      struct sockaddr_storage destination, size_t size)
{
    uint64_t before = endpoint_status(to).intact;
    endpoint_send(from, destination, EXCHANGED, size);
    return status_after(to, before + EXCHANGED);
}

void endpoint_exchange(const struct endpoint *from, const struct endpoint *to,
                       struct sockaddr_storage destination, size_t size)
{
    struct sockaddr_storage source = deliver(from, to, destination, size).last_source;
    assert_int_equal(address_port(&source), address_port(&from->address));
    assert_address(deliver(to, from, source, size).last_source, destination);
}

struct sockaddr_storage endpoint_address(const char *host, uint16_t port)
{
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    struct in6_addr bytes;
    assert_int_equal(inet_pton(family, host, &bytes), 1);
    struct in6_addr parsed = host_from_bytes(family, &bytes);
    struct sockaddr_storage address;
    address_make(&address, &parsed, htons(port), 0);
    return address;
}

struct sockaddr_storage endpoint_at(const struct endpoint *endpoint, const char *host)
{
    return endpoint_address(host, ntohs(address_port(&endpoint->address)));
}

void assert_address(struct sockaddr_storage actual, struct sockaddr_storage expected)
{
    char actual_text[ADDRESS_TEXT_MAX], expected_text[ADDRESS_TEXT_MAX];
    address_format(&actual, actual_text);
    address_format(&expected, expected_text);
    assert_string_equal(actual_text, expected_text);
    assert_memory_equal(&actual, &expected, sizeof actual);
}

void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not mention \"%s\"", text, part);
}
