#include "controlplane/cli/command.h"
#include "controlplane/cli/print.h"

static const struct command_option key = {
    .name = "key",
    .argument = {"KEY", "key", VALUE_TEXT},
    .help = "What `spate id` prints at the peer",
};
static const struct command_option address = {
    .name = "address",
    .argument = {"HOST[:PORT]", "address", VALUE_TEXT},
    .help = "Where to dial the peer. The default port is 7440",
};
static const struct command_option accept = {
    .name = "accept",
    .argument = {"SITE", "accept", VALUE_LIST},
    .help = "A site that may write here. May be repeated",
};
static const struct command_option privileged = {
    .name = "privileged",
    .argument = {NULL, "privileged", VALUE_CONSTANT},
    .help = "Let peers set setuid and setgid bits, and security.* xattrs",
    .constant = "true",
};
static const struct command_option target = {
    .name = "target",
    .argument = {"TARGET", "targets", VALUE_LIST},
    .help = "PEER:STORE, or STORE on this site. May be repeated",
};
static const struct command_option prefix = {
    .name = "prefix",
    .argument = {"P", "prefix", VALUE_TEXT},
    .help = "Only the folder P of the source. Keys keep their full path",
};
static const struct command_option include = {
    .name = "include",
    .argument = {"GLOB|@FILE", "include", VALUE_PATTERNS},
    .help = "Only what matches. May be repeated",
};
static const struct command_option exclude = {
    .name = "exclude",
    .argument = {"GLOB|@FILE", "exclude", VALUE_PATTERNS},
    .help = "Nothing that matches, even if included. May be repeated",
};
static const struct command_option workers = {
    .name = "workers",
    .argument = {"N", "workers", VALUE_WORKERS},
    .help = "How many workers move the task's keys: 1 to 256, or auto",
};
static const struct command_option timeout = {
    .name = "timeout",
    .argument = {"TIME", "timeout", VALUE_TIMEOUT},
    .help = "Fail after this long, such as 30s or 5m",
};

static const struct command_option no_address = {
    "no-address", {NULL, "address", VALUE_CONSTANT}, "Wait for the peer to dial", "null"};
static const struct command_option no_privileged = {
    "no-privileged", {NULL, "privileged", VALUE_CONSTANT}, "Take that right away", "false"};
static const struct command_option no_include = {
    "no-include", {NULL, "include", VALUE_CONSTANT}, "Include everything again", "[]"};
static const struct command_option no_exclude = {
    "no-exclude", {NULL, "exclude", VALUE_CONSTANT}, "Exclude nothing", "[]"};
static const struct command_option no_prefix = {
    "no-prefix", {NULL, "prefix", VALUE_CONSTANT}, "The whole source again", "\"\""};

const struct command commands[] = {
    {
        .name = "id",
        .summary = "Print this site's public key",
        .details = "Give it to `spate peer add` at the other sites.",
        .print = print_id,
    },
    {
        .name = "peer add",
        .summary = "Trust another site",
        .details =
            "NAME is that site's name, and KEY is what `spate id` prints there. Each of two\n"
            "sites adds the other, and one of them needs an address. The default port is 7440.",
        .arguments = {{"NAME", "name", VALUE_TEXT},
                      {"KEY", "key", VALUE_TEXT},
                      {"HOST[:PORT]", "address", VALUE_OPTIONAL_TEXT}},
    },
    {
        .name = "peer list",
        .summary = "List the peers",
        .print = print_peers,
    },
    {
        .name = "peer set",
        .summary = "Change a peer's key or address",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&key, &address, &no_address},
    },
    {
        .name = "peer remove",
        .summary = "Stop trusting a site",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "store add",
        .summary = "Add a directory, as a source or a replica",
        .details =
            "Without --accept it is a source, in which Spate writes nothing. With --accept it is\n"
            "a replica of what those sites send, and is created if missing. For a task within\n"
            "this site, accept this site's own name.",
        .arguments = {{"NAME", "name", VALUE_TEXT}, {"LOCATION", "location", VALUE_LOCATION}},
        .options = {&accept, &privileged},
    },
    {
        .name = "store list",
        .summary = "List the stores",
        .print = print_stores,
    },
    {
        .name = "store set",
        .summary = "Change whom a replica accepts",
        .details = "The sites given replace those accepted so far.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&accept, &privileged, &no_privileged},
    },
    {
        .name = "store remove",
        .summary = "Forget a store; its files stay",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "task add",
        .summary = "Keep a store copied to targets",
        .details =
            "SOURCE is a store on this site. A TARGET is PEER:STORE, or STORE on this site.\n"
            "\n"
            "A GLOB without a slash matches a name at any depth; with one, a path from the\n"
            "store's root. A final slash means directories only, and ** crosses directories.\n"
            "What matches a directory matches all beneath it. A FILE has one GLOB a line.",
        .arguments = {{"NAME", "name", VALUE_TEXT},
                      {"SOURCE", "source", VALUE_TEXT},
                      {"TARGET", "targets", VALUE_LIST}},
        .options = {&prefix, &include, &exclude, &workers},
    },
    {
        .name = "task list",
        .summary = "List the tasks",
        .print = print_tasks,
    },
    {
        .name = "task set",
        .summary = "Change a task's targets, filters or workers",
        .details =
            "The targets or patterns given replace that whole list. The rest stays as it is.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&target, &prefix, &no_prefix, &include, &no_include, &exclude, &no_exclude,
                    &workers},
    },
    {
        .name = "task remove",
        .summary = "Stop a task; what it copied stays",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "status",
        .summary = "Show the peers, stores and tasks, and what is amiss",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .print = print_status,
    },
    {
        .name = "wait",
        .summary = "Wait until all changes so far are durable at every target",
        .details =
            "Scans the source first, and waits through an outage. Fails, naming keys, when only\n"
            "keys that cannot be copied remain. Without TASK it waits for all tasks.",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .options = {&timeout},
    },
    {0},
};
