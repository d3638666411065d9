#include "tests/unit/nic/network.h"

#include "tests/unit/nic/endpoint.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int home;

static int open_current(void)
{
    int network = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    assert_true(network > 0);
    return network;
}

void network_enter(int network)
{
    assert_int_equal(setns(network, CLONE_NEWNET), 0);
}

void network_leave(void)
{
    network_enter(home);
}

int network_create(void)
{
    if (!home)
        home = open_current();
    if (unshare(CLONE_NEWNET) < 0) {
        print_message("making a network namespace needs root\n");
        skip();
    }
    int network = open_current();
    network_leave();
    network_run(network, "ip link set lo up");
    return network;
}

static void configure(int network, const char *interface, int host)
{
    network_run(network, "ip address add 10.9.0.%d/24 dev %s", host, interface);
    network_run(network, "ip address add fd09::%d/64 dev %s nodad", host, interface);
    network_run(network, "ip link set %s up", interface);
}

struct network_pair network_create_pair(const char *link_options)
{
    struct network_pair pair = {network_create(), network_create()};
    network_run(pair.left,
                "ip link add left0 %s type veth peer name right0 %s netns /proc/%d/fd/%d",
                link_options, link_options, getpid(), pair.right);
    configure(pair.left, "left0", 1);
    configure(pair.right, "right0", 2);
    return pair;
}

static pid_t spawn_in(int network, char *command, int output)
{
    char *words[32] = {0};
    char *rest;
    words[0] = strtok_r(command, " ", &rest);
    for (size_t i = 1; i < 31 && words[i - 1]; i++)
        words[i] = strtok_r(NULL, " ", &rest);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t process;
    network_enter(network);
    int result = posix_spawnp(&process, command, &actions, NULL, words, environ);
    network_leave();
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(result, 0);
    return process;
}

const char *network_run(int network, const char *format, ...)
{
    char command[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);

    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t process = spawn_in(network, command, ends[1]);
    close(ends[1]);
    int status;
    waitpid(process, &status, 0);
    static char output[4096];
    ssize_t length = read(ends[0], output, sizeof output - 1);
    output[length > 0 ? length : 0] = '\0';
    close(ends[0]);
    if (status != 0)
        fail_msg("failed: %s", format);
    return output;
}
