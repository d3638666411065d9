/*
 * A long link between two new TAP devices, with the simulator's model of a path in each direction.
 * It prints "ready" once they exist. On SIGUSR1 it prints a line of JSON on the direction from the
 * first to the second, since the last such line. The devices go when it ends.
 */
#include "dataplane/clock.h"
#include "tests/sim/sim_path.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <math.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FRAME_ROOM = ETH_HLEN + ETH_MAX_MTU,
    FRAMES_A_TURN = 64,
};

enum setting {
    RATE,
    ROUND_TRIP,
    QUEUE,
    JITTER,
    LOSS,
    LOSS_RUN,
    REORDER,
    REORDER_DELAY,
    MTU,
    SEED,
    SECONDS,
    SETTINGS,
};

static const struct {
    const char *name;
    double least, usual, most;
    const char *meaning;
} OPTIONS[SETTINGS] = {
    [RATE] = {"rate", 0.01, 500, 10000, "Mbit/s of Ethernet frames"},
    [ROUND_TRIP] = {"round-trip", 0, 80, 2000, "ms"},
    [QUEUE] = {"queue", 0, 80, 5000, "ms of traffic that can wait"},
    [JITTER] = {"jitter", 0, 0, 1000, "ms of further delay at most, in order"},
    [LOSS] = {"loss", 0, 0, 50, "% of frames"},
    [LOSS_RUN] = {"loss-run", 1, 1, 10000, "frames lost in a row, on average"},
    [REORDER] = {"reorder", 0, 0, 100, "% of frames that are held back"},
    [REORDER_DELAY] = {"reorder-delay", 0, 1, 1000, "ms for which they are, at most"},
    [MTU] = {"mtu", ETH_MIN_MTU, ETH_MAX_MTU, ETH_MAX_MTU, "longer packets vanish"},
    [SEED] = {"seed", 0, 1, UINT32_MAX, "for the chances"},
    [SECONDS] = {"seconds", 0, 600, 86400, "until it stops by itself"},
};

static volatile sig_atomic_t report_wanted;

static void fail_with_usage(void)
{
    fputs("usage: wan_main [--OPTION NUMBER]... TAP TAP\n", stderr);
    for (unsigned i = 0; i < SETTINGS; i++)
        fprintf(stderr, "  --%-14s %s (%g)\n", OPTIONS[i].name, OPTIONS[i].meaning,
                OPTIONS[i].usual);
    exit(2);
}

static double parse_setting(enum setting setting, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || isnan(value) || value < OPTIONS[setting].least ||
        value > OPTIONS[setting].most)
        errx(2, "--%s takes a number from %.10g to %.10g", OPTIONS[setting].name,
             OPTIONS[setting].least, OPTIONS[setting].most);
    return value;
}

static void parse_options(int count, char **arguments, double settings[SETTINGS])
{
    struct option options[SETTINGS + 1] = {0};
    for (int i = 0; i < SETTINGS; i++) {
        options[i] = (struct option){OPTIONS[i].name, required_argument, NULL, i};
        settings[i] = OPTIONS[i].usual;
    }
    int found;
    while ((found = getopt_long(count, arguments, "", options, NULL)) >= 0 && found < SETTINGS)
        settings[found] = parse_setting(found, optarg);
    if (found >= 0 || count - optind != 2)
        fail_with_usage();
}

static struct sim_path_shape shape_of(const double settings[SETTINGS])
{
    return (struct sim_path_shape){
        .bits_per_second = settings[RATE] * 1e6,
        .queue_bytes = settings[RATE] * settings[QUEUE] * 1e3 / 8,
        .delay = settings[ROUND_TRIP] / 2 * CLOCK_MILLISECOND,
        .jitter = settings[JITTER] * CLOCK_MILLISECOND,
        .longest = settings[MTU] + ETH_HLEN,
        .loss = settings[LOSS] / 100,
        .loss_run = settings[LOSS_RUN],
        .reordering = settings[REORDER] / 100,
        .reorder_delay = settings[REORDER_DELAY] * CLOCK_MILLISECOND,
    };
}

static int create_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
    if (strlen(name) >= sizeof(request.ifr_name))
        errx(2, "a device's name has at most %zu characters", sizeof(request.ifr_name) - 1);
    memcpy(request.ifr_name, name, strlen(name));
    int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0)
        err(1, "cannot create %s, which needs CAP_NET_ADMIN and an unused name", name);
    return tap;
}

static void take_frames(int tap, struct sim_path *path, uint64_t now)
{
    static uint8_t frame[FRAME_ROOM];
    for (unsigned i = 0; i < FRAMES_A_TURN; i++) {
        ssize_t length = read(tap, frame, sizeof(frame));
        if (length < 0 && errno != EAGAIN)
            err(1, "cannot read a frame");
        if (length <= 0)
            return;
        sim_path_send(path, now, frame, length);
    }
}

/* A device that is down refuses frames with EIO. */
static void deliver_frames(struct sim_path *path, int tap, uint64_t now)
{
    for (unsigned i = 0; i < FRAMES_A_TURN && sim_path_next_arrival(path) <= now; i++) {
        struct sim_datagram frame = sim_path_take(path);
        if (write(tap, frame.bytes, frame.length) < 0 && errno != EIO)
            err(1, "cannot write a frame");
        free(frame.bytes);
    }
}

static void report(struct sim_path *path)
{
    const struct sim_waits *waits = &path->waits;
    printf("{\"frames\": %" PRIu64 ", \"overflowed\": %" PRIu64
           ", \"mean_wait_ms\": %.3f, \"longest_wait_ms\": %.3f}\n",
           path->offered, path->overflowed,
           (double)waits->total / (double)MAX(waits->count, 1) / CLOCK_MILLISECOND,
           (double)waits->longest / CLOCK_MILLISECOND);
    path->offered = path->overflowed = 0;
    path->waits = (struct sim_waits){0};
}

static void want_report(int signal_number)
{
    (void)signal_number;
    report_wanted = 1;
}

/* Times count from the start, which keeps the model's floating-point sums exact enough. */
static void relay(struct pollfd taps[2], struct sim_path paths[2], uint64_t duration)
{
    uint64_t start = clock_now();
    for (uint64_t now = 0; now < duration; now = clock_now() - start) {
        uint64_t due = MIN(duration, now + CLOCK_SECOND);
        for (unsigned i = 0; i < 2; i++) {
            if (taps[i].revents != 0)
                take_frames(taps[i].fd, &paths[i], now);
            deliver_frames(&paths[i], taps[!i].fd, now);
            due = MIN(due, sim_path_next_arrival(&paths[i]));
        }
        if (report_wanted) {
            report_wanted = 0;
            report(&paths[0]);
        }
        now = clock_now() - start;
        uint64_t wait = due > now ? due - now : 0;
        ppoll(taps, 2, &(struct timespec){wait / CLOCK_SECOND, wait % CLOCK_SECOND}, NULL);
    }
}

int main(int count, char **arguments)
{
    double settings[SETTINGS];
    parse_options(count, arguments, settings);
    struct pollfd taps[2];
    struct sim_path paths[2];
    for (unsigned i = 0; i < 2; i++) {
        taps[i] = (struct pollfd){.fd = create_tap(arguments[optind + i]), .events = POLLIN};
        paths[i] = (struct sim_path){.shape = shape_of(settings), .chance = 2 * settings[SEED] + i};
    }
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = want_report, .sa_flags = SA_RESTART},
              NULL);
    setlinebuf(stdout);
    puts("ready");
    relay(taps, paths, settings[SECONDS] * CLOCK_SECOND);
    sim_path_clear(&paths[0]);
    sim_path_clear(&paths[1]);
    return 0;
}
