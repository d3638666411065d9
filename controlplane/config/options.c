#include "controlplane/config/options.h"

#include "controlplane/base/control.h"
#include "controlplane/base/error.h"
#include "controlplane/base/units.h"
#include "controlplane/config/address.h"
#include "controlplane/config/validate.h"

enum {
    MEMORY_MIB_MIN = 32,
    MEMORY_GIB_MAX = 1024,
};

const char daemon_help[] =
    "Usage: spated [OPTIONS]\n"
    "\n"
    "Runs one Spate site in the foreground, until SIGTERM. Set it up with `spate`.\n"
    "\n"
    "Options:\n"
    "  --home DIR          Where the key, configuration, catalog and control socket are.\n"
    "                      Default: $SPATE_HOME; else /var/lib/spate for root, and\n"
    "                      $XDG_STATE_HOME/spate for others\n"
    "  --site NAME         This site's name, which is remembered. Default: the host name\n"
    "  --listen HOST:PORT  TCP for handshakes and UDP for data. Default: all addresses, 7440\n"
    "  --nic SPEC          udp, xdp:IFACE, pci:ADDRESS,ip=CIDR[,gateway=IP] or\n"
    "                      memif:PATH. Default: udp\n"
    "  --cores LIST        CPUs to dedicate to the network, such as 2,3 or 2-5. Each takes a\n"
    "                      UDP port, from that of --listen up. Default: one unpinned thread\n"
    "  --memory SIZE       Buffers and caches in all, at least 32M. Default: 256M\n"
    "  --http HOST:PORT    Serve /metrics and /healthz, and take buckets' webhooks.\n"
    "                      Default: off\n"
    "  --nbd PATH          The Unix socket on which volumes are served. Its group may connect,\n"
    "                      if it lies outside the private home. Default: HOME/nbd.sock\n"
    "  --control PATH      A second control socket, on which the group spate may use the\n"
    "                      commands that only look. Default: none\n"
    "  --cluster URL       Be one member of the site, with all that name it on these NATS\n"
    "                      servers: nats://HOST[:PORT][,HOST[:PORT]]... Default: off\n"
    "  --lease TIME        How long this member may be silent before others take over its\n"
    "                      work, from 2s to 10m. Default: 10s\n"
    "  --version           Print the version\n"
    "  --help              Print this help\n";

static bool parse_memory(const char *text, size_t *memory, GError **error)
{
    uint64_t bytes;

    if (!units_parse_size(text, &bytes, error))
        return false;
    if (bytes < (uint64_t)MEMORY_MIB_MIN << 20 || bytes > (uint64_t)MEMORY_GIB_MAX << 30)
        return error_set(error, "--memory must be from %dM to %dG, not %s", MEMORY_MIB_MIN,
                         MEMORY_GIB_MAX, units_size((double)bytes).text);
    *memory = bytes;
    return true;
}

static bool parse_cpu(const char *text, guint64 least, guint64 *cpu)
{
    return g_ascii_string_to_unsigned(text, 10, least, INT_MAX, cpu, NULL);
}

static bool add_cpu(struct daemon_options *options, unsigned cpu, GError **error)
{
    for (unsigned i = 0; i < options->cpu_count; i++)
        if (options->cpus[i] == cpu)
            return error_set(error, "--cores names CPU %u twice", cpu);
    if (options->cpu_count == DATAPLANE_CORES_MAX)
        return error_set(error, "--cores names more than %d CPUs", DATAPLANE_CORES_MAX);
    options->cpus[options->cpu_count++] = cpu;
    return true;
}

static bool refuse_cores(const char *text, GError **error)
{
    return error_set(error, "--cores takes CPU numbers, such as 2,3 or 2-5, not \"%s\"", text);
}

static bool parse_cores(const char *text, struct daemon_options *options, GError **error)
{
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);

    for (char **range = ranges; *range; range++) {
        char *dash = strchr(*range, '-');
        guint64 first, last;

        if (dash)
            *dash = '\0';
        if (!parse_cpu(*range, 0, &first) || !parse_cpu(dash ? dash + 1 : *range, first, &last))
            return refuse_cores(text, error);
        for (guint64 cpu = first; cpu <= last; cpu++)
            if (!add_cpu(options, (unsigned)cpu, error))
                return false;
    }
    return options->cpu_count > 0 || refuse_cores(text, error);
}

static bool parse_http(const char *text, struct sockaddr_storage *address, GError **error)
{
    if (!g_regex_match_simple("^(\\[.*\\]|[^:]*):[^:]+\\z", text, G_REGEX_RAW, 0))
        return error_set(error, "--http takes HOST:PORT, such as 127.0.0.1:7480, not \"%.300s\"",
                         text);
    return config_listen_address(text, address, error);
}

static bool parse_cluster(const char *url, struct daemon_options *options, GError **error)
{
    options->cluster = nats_address_parse(url, NATS_FOR_CLUSTER, error);
    g_prefix_error(error, "--cluster: ");
    return options->cluster != NULL;
}

static bool parse_lease(const char *text, struct daemon_options *options, GError **error)
{
    uint64_t microseconds;

    if (!options->cluster)
        return error_set(error, "--lease is for a cluster's member; give --cluster too");
    if (!units_parse_time(text, &microseconds, error))
        return false;

    uint64_t seconds = microseconds / G_USEC_PER_SEC;
    if (seconds < LEASE_SECONDS_MIN || seconds > LEASE_SECONDS_MAX || microseconds % G_USEC_PER_SEC)
        return error_set(error, "--lease must be whole seconds, from %s to %s",
                         units_exact_time(LEASE_SECONDS_MIN).text,
                         units_exact_time(LEASE_SECONDS_MAX).text);
    options->lease_seconds = (unsigned)seconds;
    return true;
}

bool daemon_options_parse(struct daemon_options *options, int argc, char **argv, GError **error)
{
    g_autofree char *listen = NULL;
    g_autofree char *memory = NULL;
    g_autofree char *cores = NULL;
    g_autofree char *http = NULL;
    g_autofree char *nbd = NULL;
    g_autofree char *control = NULL;
    g_autofree char *cluster = NULL;
    g_autofree char *lease = NULL;
    /* GLib leaves the bytes of a "file name" alone, whatever the locale. */
    const GOptionEntry entries[] = {
        {.long_name = "home", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->home},
        {.long_name = "site", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->site},
        {.long_name = "listen", .arg = G_OPTION_ARG_FILENAME, .arg_data = &listen},
        {.long_name = "nic", .arg = G_OPTION_ARG_FILENAME, .arg_data = &options->nic},
        {.long_name = "cores", .arg = G_OPTION_ARG_FILENAME, .arg_data = &cores},
        {.long_name = "memory", .arg = G_OPTION_ARG_FILENAME, .arg_data = &memory},
        {.long_name = "http", .arg = G_OPTION_ARG_FILENAME, .arg_data = &http},
        {.long_name = "nbd", .arg = G_OPTION_ARG_FILENAME, .arg_data = &nbd},
        {.long_name = "control", .arg = G_OPTION_ARG_FILENAME, .arg_data = &control},
        {.long_name = "cluster", .arg = G_OPTION_ARG_FILENAME, .arg_data = &cluster},
        {.long_name = "lease", .arg = G_OPTION_ARG_FILENAME, .arg_data = &lease},
        {.long_name = "version", .arg_data = &options->version},
        {.long_name = "help", .short_name = 'h', .arg_data = &options->help},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) cause = NULL;

    *options = (struct daemon_options){0};
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &cause))
        return error_set(error, "%c%s; see `spated --help`", g_ascii_tolower(cause->message[0]),
                         cause->message + 1);
    if (options->help || options->version)
        return true;
    if (argc > 1)
        return error_set(error, "unexpected argument \"%s\"; commands go to `spate`", argv[1]);
    if (options->home && !*options->home)
        return error_set(error, "--home is empty; give a directory");
    if (nbd && !*nbd)
        return error_set(error, "--nbd is empty; give the path of a socket");
    if (control && !*control)
        return error_set(error, "--control is empty; give the path of a socket");

    options->control = control ? g_canonicalize_filename(control, NULL) : NULL;
    options->nbd = nbd ? g_canonicalize_filename(nbd, NULL) : NULL;
    options->home = options->home ? options->home : control_default_home();
    options->nic = options->nic ? options->nic : g_strdup("udp");
    return (!options->site || config_check_name("site", options->site, error)) &&
           parse_memory(memory ? memory : "256M", &options->memory, error) &&
           (!cores || parse_cores(cores, options, error)) &&
           (!http || parse_http(http, &options->http, error)) &&
           (!cluster || parse_cluster(cluster, options, error)) &&
           (!lease || parse_lease(lease, options, error)) &&
           config_listen_address(listen, &options->listen, error);
}

void daemon_options_clear(struct daemon_options *options)
{
    g_free(options->home);
    g_free(options->site);
    g_free(options->nic);
    g_free(options->nbd);
    g_free(options->control);
    g_clear_pointer(&options->cluster, nats_address_free);
}
