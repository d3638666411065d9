#include "nic/runtime.h"

#include "nic/driver.h"
#include "nic/hooks.h"

#include <errno.h>
#include <numa.h>
#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_log.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    FIRST_POLL_LCORE = 1,
    CPU_LIST_MAX = CPU_SETSIZE * sizeof "1023",
    CALIBRATION_NANOSECONDS = 2000000,
    TIMER_SLACK_NANOSECONDS = 1000,
};

static enum {
    RUNTIME_NEW,
    RUNTIME_RUNNING,
    RUNTIME_ENDED
} state;

static struct launch {
    int (*loop)(void *argument);
    void *argument;
    sem_t returned;
} launches[PORT_GROUP_MAX];
static unsigned launched;

static unsigned pinned_cpus[PORT_GROUP_MAX];
static unsigned pinned;

static __thread bool hurrying;
static __thread bool error_logged;
static __thread char logged_error[200];

/* DPDK makes a directory in /run or /tmp even when it will put nothing there, but can do without.
 */
int hook_mkdir(const char *path, mode_t mode)
{
    (void)path, (void)mode;
    errno = EROFS;
    return -1;
}

/* DPDK would spend 100 ms of every start measuring a cycle counter that Spate does not use. */
int hook_nanosleep(const struct timespec *duration, struct timespec *remaining)
{
    static const struct timespec brief = {.tv_nsec = CALIBRATION_NANOSECONDS};
    return nanosleep(hurrying ? &brief : duration, remaining);
}

static ssize_t keep_first_error(void *cookie, const char *text, size_t length)
{
    (void)cookie;
    if (!error_logged) {
        snprintf(logged_error, sizeof logged_error, "%.*s", (int)length, text);
        logged_error[strcspn(logged_error, "\n")] = '\0';
        error_logged = true;
    }
    return (ssize_t)length;
}

const char *runtime_take_error(void)
{
    bool logged = error_logged;
    error_logged = false;
    return logged ? logged_error : "no reason given";
}

static cpu_set_t allowed_cpus(void)
{
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    return allowed;
}

/* As in "0-3,8". */
static void write_cpus(const cpu_set_t *cpus, char text[CPU_LIST_MAX])
{
    size_t length = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        bool follows = cpu > 0 && CPU_ISSET(cpu - 1, cpus);
        if (!follows || !CPU_ISSET(cpu + 1, cpus))
            length += (size_t)snprintf(text + length, CPU_LIST_MAX - length, "%s%d",
                                       follows  ? "-"
                                       : length ? ","
                                                : "",
                                       cpu);
    }
}

int runtime_pin(const unsigned *cpus, unsigned count, char *error, size_t error_size)
{
    struct port_error report = {error, error_size};
    if (count > PORT_GROUP_MAX)
        return port_fail(report, EINVAL, "%u cores are too many: name at most %d", count,
                         PORT_GROUP_MAX);
    cpu_set_t allowed = allowed_cpus();
    for (unsigned i = 0; i < count; i++) {
        if (CPU_ISSET(cpus[i], &allowed))
            continue;
        char list[CPU_LIST_MAX];
        write_cpus(&allowed, list);
        return port_fail(report, ENODEV,
                         "core %u does not exist, or this process may not use it: choose among %s",
                         cpus[i], list);
    }
    if (state != RUNTIME_NEW)
        return 0;
    for (pinned = 0; pinned < count; pinned++)
        pinned_cpus[pinned] = cpus[pinned];
    return 0;
}

int runtime_node(unsigned core)
{
    return core < pinned && numa_available() == 0 ? numa_node_of_cpu((int)pinned_cpus[core]) : -1;
}

/* An lcore that is not pinned gets every CPU that the caller may use, which changes nothing. */
static void write_lcores_option(char *option, size_t size)
{
    cpu_set_t allowed = allowed_cpus();
    char list[CPU_LIST_MAX];
    write_cpus(&allowed, list);
    size_t length =
        (size_t)snprintf(option, size, "--lcores=%s@(%s)", pinned ? "0" : "(0,1)", list);
    for (unsigned core = 0; core < pinned; core++)
        length += (size_t)snprintf(option + length, size - length, ",%u@%u",
                                   FIRST_POLL_LCORE + core, pinned_cpus[core]);
}

/* With no `device` it needs nothing of the machine. */
static int start_environment(char *device)
{
    char lcores[32 + CPU_LIST_MAX + PORT_GROUP_MAX * sizeof ",16@1023"];
    write_lcores_option(lcores, sizeof lcores);
    char *plain[] = {
        "spated",      "--no-telemetry", "--log-level=*:error", lcores, "--no-huge", "-m64",
        "--no-shconf", "--no-pci",       "--iova-mode=va",      NULL};
    char *with_nic[] = {
        "spated", "--no-telemetry", "--log-level=*:error", lcores, "--in-memory", "--allow", device,
        NULL};
    char **arguments = device ? with_nic : plain;
    int count = 0;
    while (arguments[count])
        count++;

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    hurrying = !device; /* a NIC's driver needs true delays */
    int result = rte_eal_init(count, arguments);
    hurrying = false;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

int runtime_start(const char *spec, char *error, size_t error_size)
{
    struct port_error report = {error, error_size};
    const struct port_driver *driver = port_find_driver(spec, report);
    if (!driver)
        return -EINVAL;
    if (state == RUNTIME_RUNNING)
        return 0;
    if (state == RUNTIME_ENDED)
        return port_fail(report, EALREADY, "DPDK cannot start twice in one process");

    static char device[PORT_DEVICE_NAME_MAX];
    if (driver->prepare) {
        int result =
            driver->prepare(spec + strlen(driver->prefix), pinned ? pinned : 1, device, report);
        if (result < 0)
            return result;
    }

    state = RUNTIME_ENDED;
    FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = keep_first_error});
    if (!log)
        return port_fail(report, ENOMEM, "no memory to start DPDK");
    rte_openlog_stream(log);
    if (start_environment(driver->prepare ? device : NULL) < 0)
        return port_fail(report, EIO, "cannot start DPDK: %s", logged_error);
    state = RUNTIME_RUNNING;
    return 0;
}

bool runtime_is_running(void)
{
    return state == RUNTIME_RUNNING;
}

static int run_loop(void *argument)
{
    struct launch *launch = argument;
    prctl(PR_SET_NAME, "spate-poll");
    /* The default of 50 microseconds would blur every pacing timeout. */
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NANOSECONDS);
    int result = launch->loop(launch->argument);
    sem_post(&launch->returned);
    return result;
}

int runtime_launch(int (*loop)(void *argument), void *argument)
{
    if (state != RUNTIME_RUNNING)
        return -ENODEV;
    if (launched == (pinned ? pinned : 1))
        return -EBUSY;
    struct launch *launch = &launches[launched];
    *launch = (struct launch){.loop = loop, .argument = argument};
    sem_init(&launch->returned, 0, 0);
    int result = rte_eal_remote_launch(run_loop, launch, FIRST_POLL_LCORE + launched);
    if (result == 0)
        launched++;
    return result;
}

int runtime_join(void)
{
    int first = 0;
    for (unsigned core = 0; core < launched; core++) {
        /* DPDK's own wait spins. */
        while (sem_wait(&launches[core].returned) < 0 && errno == EINTR)
            continue;
        int result = rte_eal_wait_lcore(FIRST_POLL_LCORE + core);
        first = first ? first : result;
    }
    launched = 0;
    return first;
}

void runtime_stop(void)
{
    if (state != RUNTIME_RUNNING)
        return;
    state = RUNTIME_ENDED;
    rte_eal_cleanup();
}
