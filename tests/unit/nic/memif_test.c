#include "tests/unit/nic/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static char directory[32], path[64], lock_path[80], spec[80];

static int make_directory(void **state)
{
    (void)state;
    snprintf(directory, sizeof directory, "/tmp/spate-memif-XXXXXX");
    if (!mkdtemp(directory))
        return -1;
    snprintf(path, sizeof path, "%s/socket", directory);
    snprintf(lock_path, sizeof lock_path, "%s.lock", path);
    snprintf(spec, sizeof spec, "memif:%s", path);
    return 0;
}

static int remove_directory(void **state)
{
    endpoint_kill_all(state);
    unlink(path);
    unlink(lock_path);
    return rmdir(directory);
}

static struct endpoint start(void)
{
    return endpoint_start((struct endpoint_options){spec, .host = "127.0.0.1"});
}

static void assert_linked(const struct endpoint *first, const struct endpoint *second)
{
    endpoint_get_through(first, second, second->address);
    endpoint_get_through(second, first, first->address);
    endpoint_exchange(first, second, second->address, 1200);
}

static void assert_refused(const char *refused_spec, int number, const char *cause)
{
    struct endpoint endpoint;
    struct endpoint_options options = {refused_spec, .host = "127.0.0.1"};
    assert_int_equal(endpoint_try_start(&endpoint, options), -number);
    assert_mentions(endpoint.error, cause);
}

static void two_users_of_a_path_talk_without_root_and_leave_nothing(void **state)
{
    (void)state;
    assert_int_equal(chmod(directory, 0777), 0);
    struct endpoint_options options = {spec, "0.0.0.0", .unprivileged = true, .reopen = true};
    struct endpoint first = endpoint_start(options), second = endpoint_start(options);
    endpoint_get_through(&first, &second, endpoint_at(&second, "127.0.0.1"));
    endpoint_exchange(&first, &second, endpoint_at(&second, "127.0.0.1"), 1);
    endpoint_exchange(&second, &first, endpoint_at(&first, "::1"), PORT_DATAGRAM_MAX);

    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode, S_IFSOCK | 0600);
    endpoint_stop(&first);
    endpoint_stop(&second);
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(access(lock_path, F_OK), -1);
}

/* Nothing touches the two while they work, so only their own wake-ups can finish the job. */
static void a_full_ring_pushes_back_and_each_side_wakes_the_other(void **state)
{
    (void)state;
    struct endpoint sides[2] = {start(), start()};
    assert_linked(&sides[0], &sides[1]);
    for (int i = 0; i < 2; i++) {
        struct endpoint *sender = &sides[i], *receiver = &sides[!i];
        uint64_t received = endpoint_status(receiver).intact;
        uint64_t blocked = endpoint_status(sender).counters.blocked;
        endpoint_pause(receiver);
        endpoint_send(sender, receiver->address, 50000, 64);
        assert_true(endpoint_await(sender, STATUS(counters.blocked), blocked + 1).unsent > 0);
        endpoint_resume(receiver);
        endpoint_await_unprompted(receiver, received + 50000);
    }
    endpoint_assert_idle(&sides[0]);
}

static void either_side_can_be_killed_in_a_flood_and_come_back(void **state)
{
    (void)state;
    struct endpoint sides[2] = {start(), start()};
    static const int victims[] = {0, 1, 1, 0, 0, 1, 0, 1};
    for (size_t round = 0; round < sizeof victims / sizeof victims[0]; round++) {
        assert_linked(&sides[0], &sides[1]);
        struct endpoint *victim = &sides[victims[round]], *survivor = &sides[!victims[round]];
        endpoint_send(victim, survivor->address, 20000, 1200);
        endpoint_send(survivor, victim->address, 20000, 1200);
        usleep(round * 500);
        endpoint_kill(victim);
        *victim = start();
    }
    endpoint_kill(&sides[0]);
    endpoint_kill(&sides[1]);
    sides[1] = start();
    sides[0] = start();
    assert_linked(&sides[0], &sides[1]);

    endpoint_stop(&sides[1]);
    sides[1] = start();
    assert_linked(&sides[0], &sides[1]);
    endpoint_stop(&sides[0]);
    endpoint_stop(&sides[1]);
}

static void datagrams_without_a_partner_are_counted(void **state)
{
    (void)state;
    struct endpoint alone = start();
    endpoint_send(&alone, endpoint_address("127.0.0.1", 7400), 1000, 1200);
    endpoint_await(&alone, STATUS(counters.drops[PORT_DROP_NO_ROUTE]), 1000);
}

static void a_third_daemon_is_refused(void **state)
{
    (void)state;
    struct endpoint first = start(), second = start();
    assert_refused(spec, EBUSY, "two daemons already use");
    assert_linked(&first, &second);
}

static void write_file(const char *name, mode_t mode)
{
    int file = open(name, O_WRONLY | O_CREAT | O_TRUNC, mode);
    assert_int_equal(write(file, "keep", 4), 4);
    fchmod(file, mode);
    close(file);
}

static void assert_kept(const char *name)
{
    struct stat status;
    assert_int_equal(stat(name, &status), 0);
    assert_int_equal(status.st_size, 4);
    unlink(name);
}

static void files_and_sockets_of_others_are_not_touched(void **state)
{
    (void)state;
    write_file(path, 0600);
    assert_refused(spec, EEXIST, "is not Spate's");
    assert_kept(path);
    write_file(lock_path, 0600);
    assert_refused(spec, EPROTO, "another version");
    assert_kept(lock_path);
    write_file(lock_path, 0666);
    assert_refused(spec, EACCES, "not a private file");
    assert_kept(lock_path);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, sizeof path);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_refused(spec, EEXIST, "is not Spate's");
    assert_int_equal(access(path, F_OK), 0);
    close(listener);
}

static void unusable_paths_are_refused(void **state)
{
    (void)state;
    char bad[256];
    snprintf(bad, sizeof bad, "%s,role=client", spec);
    assert_refused(bad, EINVAL, "none of ,");
    snprintf(bad, sizeof bad, "%s%0100d", spec, 0);
    assert_refused(bad, EINVAL, "at most 107 bytes");
    snprintf(bad, sizeof bad, "%s/missing", spec);
    assert_refused(bad, ENOENT, "No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(two_users_of_a_path_talk_without_root_and_leave_nothing,
                                        make_directory, remove_directory),
        cmocka_unit_test_setup_teardown(a_full_ring_pushes_back_and_each_side_wakes_the_other,
                                        make_directory, remove_directory),
        cmocka_unit_test_setup_teardown(either_side_can_be_killed_in_a_flood_and_come_back,
                                        make_directory, remove_directory),
        cmocka_unit_test_setup_teardown(datagrams_without_a_partner_are_counted, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(a_third_daemon_is_refused, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(files_and_sockets_of_others_are_not_touched, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(unusable_paths_are_refused, make_directory,
                                        remove_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
