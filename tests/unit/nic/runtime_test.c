/* DPDK starts once in a process, so these tests run in order. */
#include "nic/runtime.h"
#include "tests/unit/nic/endpoint.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static cpu_set_t allowed;
static char error[200];

static void cores_that_cannot_be_had_are_refused(void **state)
{
    (void)state;
    unsigned cpus[PORT_GROUP_MAX + 1] = {UINT32_MAX};
    assert_int_equal(runtime_pin(cpus, 1, error, sizeof error), -ENODEV);
    assert_mentions(error, "core 4294967295 does not exist");
    assert_int_equal(runtime_pin(cpus, PORT_GROUP_MAX + 1, error, sizeof error), -EINVAL);
    assert_mentions(error, "at most 16");
}

static void starting_prints_nothing_and_leaves_no_files(void **state)
{
    (void)state;
    char directory[] = "/tmp/spate-runtime-XXXXXX";
    assert_non_null(mkdtemp(directory));
    setenv("RUNTIME_DIRECTORY", directory, 1);
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    assert_int_equal(runtime_start("nonsense", error, sizeof error), -EINVAL);

    fflush(NULL);
    int printed = memfd_create("printed", 0);
    int output = dup(STDOUT_FILENO), errors = dup(STDERR_FILENO);
    dup2(printed, STDOUT_FILENO);
    dup2(printed, STDERR_FILENO);
    int result = runtime_start("udp", error, sizeof error);
    fflush(NULL);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);

    assert_int_equal(result, 0);
    assert_int_equal(lseek(printed, 0, SEEK_END), 0);
    assert_int_equal(rmdir(directory), 0);
    assert_int_equal(runtime_start("udp", error, sizeof error), 0);
}

static void no_thread_is_pinned(void **state)
{
    (void)state;
    DIR *threads = opendir("/proc/self/task");
    assert_non_null(threads);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t cpus;
        assert_int_equal(sched_getaffinity(thread, sizeof cpus, &cpus), 0);
        assert_true(CPU_EQUAL(&cpus, &allowed));
        count += thread > 0;
    }
    closedir(threads);
    assert_true(count >= 2);
}

static int blocks_termination(void *thread)
{
    *(pid_t *)thread = gettid();
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGTERM);
}

static void loops_run_in_turn_on_a_thread_that_takes_no_signals(void **state)
{
    (void)state;
    pid_t caller;
    assert_int_equal(blocks_termination(&caller), 0);
    for (int round = 0; round < 2; round++) {
        pid_t thread = caller;
        assert_int_equal(runtime_launch(blocks_termination, &thread), 0);
        assert_int_equal(runtime_launch(blocks_termination, &thread), -EBUSY);
        assert_int_equal(runtime_join(), 1);
        assert_int_not_equal(thread, caller);
    }
}

static void it_does_not_start_again(void **state)
{
    (void)state;
    runtime_stop();
    runtime_stop();
    assert_int_equal(runtime_start("udp", error, sizeof error), -EALREADY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cores_that_cannot_be_had_are_refused),
        cmocka_unit_test(starting_prints_nothing_and_leaves_no_files),
        cmocka_unit_test(no_thread_is_pinned),
        cmocka_unit_test(loops_run_in_turn_on_a_thread_that_takes_no_signals),
        cmocka_unit_test(it_does_not_start_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
