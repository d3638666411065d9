/*
 * usage: arrivals_main DIRECTORIES FILES RATE PATIENCE SOURCE TARGET...
 *
 * Creates FILES files of 4 KiB in SOURCE, RATE a second or, for 0, as fast as it can, and watches
 * for them in each TARGET. They are dealt out to the directories 000, 001, ..., which all trees
 * must have; with no DIRECTORIES they go in the root. It gives up PATIENCE seconds after the last
 * one.
 *
 * It prints a line for each file: the nanoseconds from the start to the call of close, and to the
 * moment when each copy had been read with the right content, or -1.
 */
#include "dataplane/clock.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

static const char USAGE[] = "usage: arrivals_main DIRECTORIES FILES RATE PATIENCE SOURCE TARGET...";

enum {
    FILE_SIZE = 4096,
    WORDS = FILE_SIZE / sizeof(uint64_t),
    MOST_DIRECTORIES = 1000,
    MOST_FILES = 100 * 1000 * 1000,
    FIRST_TARGET = 6, /* among the arguments */
    MOST_TARGETS = 16,
    NAME_ROOM = 32,
    /* Above a file a tick, both threads work in ticks, and leave the cores to what is measured. */
    TICK = CLOCK_MILLISECOND,
    POLL_MILLISECONDS = 200,
};

struct target {
    int root;
    int events;
    int64_t *arrived;
};

struct probe {
    size_t directories;
    size_t files;
    double rate;
    double patience;
    int source;
    struct target targets[MOST_TARGETS];
    size_t target_count;
    uint64_t start;
    int64_t *closed;
    size_t arrivals;
    _Atomic uint64_t deadline;
};

static bool works_in_ticks(const struct probe *probe)
{
    return probe->rate == 0 || probe->rate * TICK > CLOCK_SECOND;
}

static void sleep_until(uint64_t moment)
{
    const struct timespec time = {moment / CLOCK_SECOND, moment % CLOCK_SECOND};

    if (moment > clock_now())
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static void name_file(const struct probe *probe, size_t number, char name[NAME_ROOM])
{
    if (probe->directories)
        snprintf(name, NAME_ROOM, "%03u/%u.new", (unsigned)(number % probe->directories),
                 (unsigned)number);
    else
        snprintf(name, NAME_ROOM, "%u.new", (unsigned)number);
}

/* Different for each file, and of no use to a compressor. */
static void fill(size_t number, uint64_t content[WORDS])
{
    for (size_t index = 0; index < WORDS; index++) {
        uint64_t word = (number * WORDS + index + 1) * 0x9e3779b97f4a7c15;
        content[index] = (word ^ word >> 32) * 0xbf58476d1ce4e5b9;
    }
}

static void create_file(struct probe *probe, size_t number)
{
    char name[NAME_ROOM];
    uint64_t content[WORDS];

    name_file(probe, number, name);
    fill(number, content);
    int file = openat(probe->source, name, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file < 0 || write(file, content, FILE_SIZE) != FILE_SIZE)
        err(1, "cannot write %s", name);
    probe->closed[number] = clock_now() - probe->start;
    close(file);
}

/* Keeps to its timetable whatever has arrived, so a stall counts against every file it delays. */
static void *create_files(void *context)
{
    struct probe *probe = context;

    for (size_t number = 0; number < probe->files; number++) {
        uint64_t due = probe->rate > 0 ? number / probe->rate * CLOCK_SECOND : 0;
        sleep_until(probe->start + (works_in_ticks(probe) ? due / TICK * TICK : due));
        create_file(probe, number);
    }
    probe->deadline = clock_now() + (uint64_t)(probe->patience * CLOCK_SECOND);
    return NULL;
}

static void look_for(struct probe *probe, struct target *target, size_t number)
{
    char name[NAME_ROOM];
    uint64_t expected[WORDS];
    char found[FILE_SIZE + 1];

    if (number >= probe->files || target->arrived[number] >= 0)
        return;
    name_file(probe, number, name);
    int file = openat(target->root, name, O_RDONLY | O_NOATIME);
    if (file < 0)
        return;
    ssize_t length = read(file, found, sizeof found);
    close(file);
    fill(number, expected);
    if (length == FILE_SIZE && memcmp(found, expected, FILE_SIZE) == 0) {
        target->arrived[number] = clock_now() - probe->start;
        probe->arrivals++;
    }
}

static void take_events(struct probe *probe, struct target *target)
{
    static _Alignas(struct inotify_event) char buffer[1 << 20];
    ssize_t length = read(target->events, buffer, sizeof buffer);

    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);
        if (event->mask & IN_Q_OVERFLOW) {
            for (size_t number = 0; number < probe->files; number++)
                look_for(probe, target, number);
        } else if (event->len && event->name[0] >= '0' && event->name[0] <= '9') {
            look_for(probe, target, strtoul(event->name, NULL, 10));
        }
        at += sizeof *event + event->len;
    }
}

static void await_files(struct probe *probe)
{
    struct pollfd events[MOST_TARGETS];
    size_t count = probe->target_count;

    for (size_t index = 0; index < count; index++)
        events[index] = (struct pollfd){.fd = probe->targets[index].events, .events = POLLIN};
    while (probe->arrivals < probe->files * count && clock_now() < probe->deadline) {
        poll(events, count, POLL_MILLISECONDS);
        for (size_t index = 0; index < count; index++) {
            if (events[index].revents)
                take_events(probe, &probe->targets[index]);
        }
        if (works_in_ticks(probe))
            sleep_until(clock_now() + TICK);
    }
}

static void watch(int events, const char *directory)
{
    if (inotify_add_watch(events, directory, IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE) < 0)
        err(1, "cannot watch %s", directory);
}

static int watch_tree(const char *root, size_t directories)
{
    char path[PATH_MAX];
    int events = inotify_init1(IN_NONBLOCK);

    if (events < 0)
        err(1, "cannot use inotify");
    watch(events, root);
    for (size_t number = 0; number < directories; number++) {
        snprintf(path, sizeof path, "%s/%03zu", root, number);
        watch(events, path);
    }
    return events;
}

static int open_tree(const char *root)
{
    int directory = open(root, O_PATH | O_DIRECTORY);

    if (directory < 0)
        err(1, "cannot open %s", root);
    return directory;
}

static double parse(const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end || !(value >= least && value <= most))
        errx(2, "%s is not a number from %.0f to %.0f\n%s", text, least, most, USAGE);
    return value;
}

static int64_t *new_moments(size_t count)
{
    int64_t *moments = malloc(count * sizeof *moments);

    if (!moments)
        err(1, "cannot keep %zu moments", count);
    return memset(moments, -1, count * sizeof *moments);
}

static void print_moments(const struct probe *probe)
{
    for (size_t number = 0; number < probe->files; number++) {
        printf("%" PRId64, probe->closed[number]);
        for (size_t index = 0; index < probe->target_count; index++)
            printf(" %" PRId64, probe->targets[index].arrived[number]);
        putchar('\n');
    }
}

int main(int count, char **arguments)
{
    static struct probe probe = {.deadline = UINT64_MAX};
    pthread_t creator;

    if (count <= FIRST_TARGET || count > FIRST_TARGET + MOST_TARGETS)
        errx(2, "%s", USAGE);
    probe.directories = parse(arguments[1], 0, MOST_DIRECTORIES);
    probe.files = parse(arguments[2], 1, MOST_FILES);
    probe.rate = parse(arguments[3], 0, MOST_FILES);
    probe.patience = parse(arguments[4], 0, 3600);
    probe.source = open_tree(arguments[5]);
    probe.closed = new_moments(probe.files);
    for (int index = FIRST_TARGET; index < count; index++) {
        probe.targets[probe.target_count++] = (struct target){
            .root = open_tree(arguments[index]),
            .events = watch_tree(arguments[index], probe.directories),
            .arrived = new_moments(probe.files),
        };
    }

    probe.start = clock_now();
    if (pthread_create(&creator, NULL, create_files, &probe))
        errx(1, "cannot start a thread");
    await_files(&probe);
    pthread_join(creator, NULL);
    print_moments(&probe);
    return 0;
}
