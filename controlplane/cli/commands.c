#include "controlplane/cli/check.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/configuration/apply.h"
#include "controlplane/cli/configuration/export.h"
#include "controlplane/cli/conflicts.h"
#include "controlplane/cli/doctor.h"
#include "controlplane/cli/dry_run.h"
#include "controlplane/cli/events.h"
#include "controlplane/cli/identity.h"
#include "controlplane/cli/print.h"
#include "controlplane/cli/top/top.h"
#include "controlplane/cli/verify.h"
#include "controlplane/cli/wait.h"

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
static const struct command_option writable = {
    .name = "writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .help = "With --accept: changes made here travel too",
    .constant = "true",
};
static const struct command_option privileged = {
    .name = "privileged",
    .argument = {NULL, "privileged", VALUE_CONSTANT},
    .help = "Let peers set setuid and setgid bits, and security.* xattrs",
    .constant = "true",
};
static const struct command_option endpoint = {
    .name = "endpoint",
    .argument = {"URL", "endpoint", VALUE_TEXT},
    .help = "A bucket's server, such as https://minio.example.net:9000",
};
static const struct command_option region = {
    .name = "region",
    .argument = {"R", "region", VALUE_TEXT},
    .help = "A bucket's region",
};
static const struct command_option profile = {
    .name = "profile",
    .argument = {"P", "profile", VALUE_TEXT},
    .help = "The profile in the daemon's AWS files that has the credentials",
};
static const struct command_option ca = {
    .name = "ca",
    .argument = {"FILE", "ca_file", VALUE_PATH},
    .help = "The certificates by which to trust a bucket's server",
};
static const struct command_option size = {
    .name = "size",
    .argument = {"SIZE", "size", VALUE_SIZE},
    .help = "A volume's size, such as 100G. Creates a missing image",
};
static const struct command_option new_size = {
    .name = "size",
    .argument = {"SIZE", "size", VALUE_SIZE},
    .help = "Grow a primary volume to this size. Its replicas follow",
};
static const struct command_option overwrite = {
    .name = "overwrite",
    .argument = {NULL, "overwrite", VALUE_CONSTANT},
    .help = "Let a replica volume's first copy replace the data in it",
    .constant = "true",
};
static const struct command_option async_mode = {
    .name = "async",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "Of a volume: answer writes without waiting for the targets",
    .constant = "true",
};
static const struct command_option sync_mode = {
    .name = "sync",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "Of a volume: answer writes once the targets have them too",
    .constant = "false",
};
static const struct command_option min_copies = {
    .name = "min-copies",
    .argument = {"N", "min_copies", VALUE_COPIES},
    .help = "Writes wait for N copies in sync, with the primary. Default: 2",
};
static const struct command_option check = {
    .name = "check",
    .argument = {NULL, "check", VALUE_CONSTANT},
    .help = "Exit with 1 if anything is amiss",
    .constant = "true",
};
static const struct command_option max_lag = {
    .name = "max-lag",
    .argument = {"TIME", "max_lag", VALUE_SECONDS},
    .help = "As --check, and a target that lags by more is amiss",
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
static const struct command_option limit = {
    .name = "limit",
    .argument = {"RATE", "limit", VALUE_LIMIT},
    .help = "Send no faster than this. May be repeated",
};
static const struct command_option timeout = {
    .name = "timeout",
    .argument = {"TIME", "timeout", VALUE_TIMEOUT},
    .help = "Fail after this long, such as 30s or 5m",
};
static const struct command_option bench_time = {
    .name = "time",
    .argument = {"TIME", "seconds", VALUE_SECONDS},
    .help = "How long in each direction, from 1s to 60s. Default: 5s",
};
static const struct command_option direction = {
    .name = "direction",
    .argument = {"send|receive|both", "direction", VALUE_CHOICE},
    .help = "To the peer, from it, or one after the other. Default: both",
};
static const struct command_option feed = {
    .name = "feed",
    .argument = {"auto|fanotify|inotify|minio|webhook|none|URL", "feed", VALUE_CHOICE_OR_URL},
    .help = "How its own changes are found. With none, only by scans",
};
static const struct command_option scan = {
    .name = "scan",
    .argument = {"TIME|auto", "scan_seconds", VALUE_SECONDS_OR_AUTO},
    .help = "The pause between scans",
};
static const struct command_option keep = {
    .name = "keep",
    .argument = {"TIME", "keep_seconds", VALUE_SECONDS},
    .help = "Keep a replica's past for this long, for `spate restore`",
};
static const struct command_option keep_every = {
    .name = "keep-every",
    .argument = {"TIME", "keep_every_seconds", VALUE_SECONDS},
    .help = "The time between the moments that are kept. Default: 1h",
};
static const struct command_option only = {
    .name = "only",
    .argument = {"history|live|all", "only", VALUE_CHOICE},
    .help = "Only what was there already, or only changes from now on",
};
static const struct command_option compress = {
    .name = "compress",
    .argument = {"auto|on|off", "compress", VALUE_CHOICE},
    .help = "Compress what shrinks. Default: auto, while the link is the limit",
};
static const struct command_option deletes = {
    .name = "deletes",
    .argument = {NULL, "deletes", VALUE_CONSTANT},
    .help = "Delete at the targets what is deleted at the source",
    .constant = "true",
};
static const struct command_option list_only = {
    .name = "dry-run",
    .argument = {NULL, "dry_run", VALUE_CONSTANT},
    .help = "List and count what the task would send, and add nothing",
    .constant = "true",
};
static const struct command_option confirm_deletes = {
    .name = "confirm-deletes",
    .argument = {NULL, "confirm_deletes", VALUE_CONSTANT},
    .help = "Let the deletes that are held go ahead",
    .constant = "true",
};
static const struct command_option at = {
    .name = "at",
    .argument = {"TIME", "at", VALUE_MOMENT},
    .help = "The moment to go back to",
    .required = true,
};
static const struct command_option to = {
    .name = "to",
    .argument = {"PATH", "to", VALUE_PATH},
    .help = "A new directory, outside every store",
    .required = true,
};
static const struct command_option cascade = {
    .name = "cascade",
    .argument = {NULL, "cascade", VALUE_CONSTANT},
    .help = "Also wait for the sites that the targets send on to",
    .constant = "true",
};
static const struct command_option clear = {
    .name = "clear",
    .argument = {NULL, "clear", VALUE_CONSTANT},
    .help = "Empty the list. No file is deleted",
    .constant = "true",
};
static const struct command_option repair = {
    .name = "repair",
    .argument = {NULL, "repair", VALUE_CONSTANT},
    .help = "Send again what is missing or different",
    .constant = "true",
};
static const struct command_option extras = {
    .name = "extras",
    .argument = {NULL, "extras", VALUE_CONSTANT},
    .help = "With --repair: move aside what the source does not have",
    .constant = "true",
};
static const struct command_option force_repair = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "With --repair, of a volume: in doubt, overwrite the replica",
    .constant = "true",
};
static const struct command_option rotate = {
    .name = "rotate",
    .argument = {NULL, "rotate", VALUE_CONSTANT},
    .help = "Make a new one. The old one stops working at once",
    .constant = "true",
};
static const struct command_option rotate_key = {
    .name = "rotate",
    .argument = {NULL, "rotate", VALUE_CONSTANT},
    .help = "Replace the key first. Every peer must then be given the new one",
    .constant = "true",
};
static const struct command_option report = {
    .name = "report",
    .argument = {"FILE", "report", VALUE_TEXT},
    .help = "Write every key's size and SHA-256 there, as JSON lines",
};
static const struct command_option force_promotion = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "Even if it may lack changes",
    .constant = "true",
};
static const struct command_option discard = {
    .name = "discard",
    .argument = {NULL, "discard", VALUE_CONSTANT},
    .help = "Give up what is unsent. Files go to .spate/conflicts/",
    .constant = "true",
};
static const struct command_option force_demotion = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "Even if some changes would never be sent; they stay",
    .constant = "true",
};

static const struct command_option only_diff = {
    .name = "dry-run",
    .argument = {NULL, "dry_run", VALUE_CONSTANT},
    .help = "Check the file and print the difference, but change nothing",
    .constant = "true",
};

/* `store set` takes these only for the daemon to say which command does that. */
static const struct command_option set_writable = {
    .name = "writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .constant = "true",
};
static const struct command_option no_writable = {
    .name = "no-writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .constant = "false",
};

static const struct command_option no_async = {
    .name = "no-async",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "The same as --sync",
    .constant = "false",
};
static const struct command_option no_address = {
    .name = "no-address",
    .argument = {NULL, "address", VALUE_CONSTANT},
    .help = "Wait for the peer to dial",
    .constant = "null",
};
static const struct command_option no_limit = {
    .name = "no-limit",
    .argument = {NULL, "limit", VALUE_CONSTANT},
    .help = "Send as fast as the link allows",
    .constant = "null",
};
static const struct command_option no_privileged = {
    .name = "no-privileged",
    .argument = {NULL, "privileged", VALUE_CONSTANT},
    .help = "Take that right away",
    .constant = "false",
};
static const struct command_option no_endpoint = {
    .name = "no-endpoint",
    .argument = {NULL, "endpoint", VALUE_CONSTANT},
    .help = "The default server again",
    .constant = "null",
};
static const struct command_option no_region = {
    .name = "no-region",
    .argument = {NULL, "region", VALUE_CONSTANT},
    .help = "The default region again",
    .constant = "null",
};
static const struct command_option no_profile = {
    .name = "no-profile",
    .argument = {NULL, "profile", VALUE_CONSTANT},
    .help = "The default credentials again",
    .constant = "null",
};
static const struct command_option no_ca = {
    .name = "no-ca",
    .argument = {NULL, "ca_file", VALUE_CONSTANT},
    .help = "Trust the system's certificates again",
    .constant = "null",
};
static const struct command_option no_include = {
    .name = "no-include",
    .argument = {NULL, "include", VALUE_CONSTANT},
    .help = "Include everything again",
    .constant = "[]",
};
static const struct command_option no_exclude = {
    .name = "no-exclude",
    .argument = {NULL, "exclude", VALUE_CONSTANT},
    .help = "Exclude nothing",
    .constant = "[]",
};
static const struct command_option no_prefix = {
    .name = "no-prefix",
    .argument = {NULL, "prefix", VALUE_CONSTANT},
    .help = "The whole source again",
    .constant = "\"\"",
};
static const struct command_option no_deletes = {
    .name = "no-deletes",
    .argument = {NULL, "deletes", VALUE_CONSTANT},
    .help = "Delete nothing at the targets",
    .constant = "false",
};
static const struct command_option no_keep = {
    .name = "no-keep",
    .argument = {NULL, "keep_seconds", VALUE_CONSTANT},
    .help = "Keep only deleted content, for a day. Older history goes",
    .constant = "0",
    .second_parameter = "keep_every_seconds",
};

#define ABOUT_RATES                                                       \
    "A RATE is 200Mbit or 25MB/s, or follows the daemon's local clock:\n" \
    "'Mon-Fri 08:00-18:00=200Mbit'. The first rule that fits counts, else a plain rate."

const struct command commands[] = {
    {
        .name = "id",
        .summary = "Print this site's public key",
        .details = "Give it to `spate peer add` at the other sites.\n"
                   "\n"
                   "After --rotate every link is down until its peer runs `spate peer set NAME "
                   "--key KEY`\n"
                   "with the new key. Replication then goes on from where it was.",
        .options = {&rotate_key},
        .print = print_id,
        .run = ask_id,
    },
    {
        .name = "peer add",
        .summary = "Trust another site",
        .details =
            "NAME is that site's name, and KEY is what `spate id` prints there. Each of two\n"
            "sites adds the other, and one of them needs an address. The default port is 7440.\n"
            "\n" ABOUT_RATES,
        .arguments = {{"NAME", "name", VALUE_TEXT},
                      {"KEY", "key", VALUE_TEXT},
                      {"HOST[:PORT]", "address", VALUE_OPTIONAL_TEXT}},
        .options = {&limit},
    },
    {
        .name = "peer list",
        .summary = "List the peers",
        .print = print_peers,
    },
    {
        .name = "peer set",
        .summary = "Change a peer's key, address or limit",
        .details = ABOUT_RATES,
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&key, &address, &no_address, &limit, &no_limit},
    },
    {
        .name = "peer remove",
        .summary = "Stop trusting a site",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "store add",
        .summary = "Add a directory, a bucket or a volume, as a source or a replica",
        .details =
            "LOCATION is a directory's path, s3://BUCKET[/PREFIX], or volume:/PATH. A bucket's\n"
            "credentials come from the daemon's AWS variables or files.\n"
            "\n"
            "Without --accept it is a source, in which Spate writes nothing. With --accept it is\n"
            "a replica of what those sites send, and is created if missing. For a task within\n"
            "this site, accept this site's own name. With --writable as well, its own changes\n"
            "travel too: a task each way is two-way replication.\n"
            "\n"
            "A bucket's --feed may be an outside oplog:\n"
            "  mongodb://[USER@]HOST[,HOST]/DATABASE.COLLECTION?key=FIELD&bucket=FIELD\n"
            "  nats://HOST[,HOST]/STREAM\n"
            "\n"
            "A volume is a raw image or a block device. Without --accept it is the primary, and\n"
            "is served over NBD under NAME. A replica must have the primary's size, and be blank\n"
            "unless --overwrite is given.",
        .arguments = {{"NAME", "name", VALUE_TEXT}, {"LOCATION", "location", VALUE_LOCATION}},
        .options = {&accept, &writable, &privileged, &keep, &keep_every, &feed, &scan, &endpoint,
                    &region, &profile, &ca, &size, &overwrite},
    },
    {
        .name = "store list",
        .summary = "List the stores",
        .print = print_stores,
    },
    {
        .name = "store set",
        .summary = "Change a store's options",
        .details = "The sites given replace those accepted so far. The rest stays as it is.\n"
                   "A new way to reach a bucket is tried before it is saved.\n"
                   "A store's role is changed by `spate promote` and `spate demote`.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&accept, &privileged, &no_privileged, &keep, &keep_every, &no_keep, &feed,
                    &scan, &endpoint, &no_endpoint, &region, &no_region, &profile, &no_profile, &ca,
                    &no_ca, &new_size, &set_writable, &no_writable},
    },
    {
        .name = "store remove",
        .summary = "Forget a store; its files stay",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "store rescan",
        .summary = "Look at every key of a store again",
        .details = "Returns at once. `spate status` shows the scan.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "store reset",
        .summary = "Take a replaced disk or bucket as new",
        .details = "Forgets what was known of the store, and takes what is at its location now. "
                   "Its name,\n"
                   "options and tasks stay, and so do its files. Mount the new disk first.\n"
                   "For a volume, --size and --overwrite are as in `spate store add`.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&size, &overwrite},
    },
    {
        .name = "store token",
        .summary = "Print the secret that a bucket's webhook needs",
        .details = "For a store with --feed webhook. Have the bucket's server post its events to\n"
                   "/feeds/NAME at the address of `spated --http`, with this as its bearer token.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&rotate},
        .print = print_token,
    },
    {
        .name = "task add",
        .summary = "Keep a store copied to targets",
        .details =
            "SOURCE is a store on this site. A TARGET is PEER:STORE, or STORE on this site.\n"
            "\n"
            "A GLOB without a slash matches a name at any depth; with one, a path from the\n"
            "store's root. A final slash means directories only, and ** crosses directories.\n"
            "What matches a directory matches all beneath it. A FILE has one GLOB a line.\n"
            "\n"
            "A volume's task is sync unless --async is given, so writes wait for its first copy.\n"
            "For a volume in use, start with --min-copies 1, and raise it after `spate wait`.\n"
            "\n" ABOUT_RATES,
        .arguments = {{"NAME", "name", VALUE_TEXT},
                      {"SOURCE", "source", VALUE_TEXT},
                      {"TARGET", "targets", VALUE_LIST}},
        .options = {&prefix, &include, &exclude, &workers, &deletes, &only, &limit, &compress,
                    &sync_mode, &async_mode, &min_copies, &list_only},
        .print = print_notice,
        .run = add_task,
    },
    {
        .name = "task list",
        .summary = "List the tasks",
        .print = print_tasks,
    },
    {
        .name = "task set",
        .summary = "Change a task's targets, filters or options",
        .details =
            "The targets or patterns given replace that whole list. The rest stays as it is.\n"
            "\n" ABOUT_RATES,
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&target, &prefix, &no_prefix, &include, &no_include, &exclude, &no_exclude,
                    &workers, &deletes, &no_deletes, &only, &limit, &no_limit, &compress,
                    &sync_mode, &async_mode, &no_async, &min_copies},
        .print = print_notice,
        .takes_long = true,
    },
    {
        .name = "task remove",
        .summary = "Stop a task; what it copied stays",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
    },
    {
        .name = "task pause",
        .summary = "Send nothing until the task is resumed",
        .details = "Changes are still noted. A task stays paused across restarts.\n"
                   "A volume's writes wait while that leaves fewer copies than --min-copies.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .print = print_notice,
        .takes_long = true,
    },
    {
        .name = "task resume",
        .summary = "Let a paused task, or its held deletes, go on",
        .details = "--confirm-deletes also works on a task that is not paused.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&confirm_deletes},
    },
    {
        .name = "status",
        .summary = "Show the peers, stores and tasks, and what is amiss",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .options = {&check, &max_lag},
        .print = print_status,
        .run = ask_status,
    },
    {
        .name = "top",
        .summary = "Watch every target's rate, backlog and lag on one live screen",
        .details =
            "Also shows the links, stores, cores and recent errors. With TASK, only its targets.\n"
            "The arrows move, Tab goes to the next list, Enter zooms it, and q quits.\n"
            "With NO_COLOR set it uses no colour.",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .run = run_top,
    },
    {
        .name = "wait",
        .summary = "Wait until all changes so far are durable at every target",
        .details =
            "It is a barrier on the source's feed, and scans only when the feed may have missed\n"
            "something. It waits through an outage. It fails at once on a paused task, a target\n"
            "that refuses, or a missing root; and, naming keys, when only keys that cannot be\n"
            "copied remain. Without TASK it waits for all tasks.",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .options = {&cascade, &timeout},
        .run = wait_for_targets,
    },
    {
        .name = "verify",
        .summary = "Compare a task's source with its targets, by content",
        .details =
            "Each side hashes its own files, and only hashes cross the link. It lists what is\n"
            "missing, different or extra, and exits with 1 if any of that remains. What a repair\n"
            "displaces is kept in the target's .spate/conflicts/.\n"
            "\n"
            "Of a volume it lists the ranges that differ, as OFFSET+LENGTH in bytes. Nothing is\n"
            "kept there, so a repair replaces only what a checksum shows to be wrong.",
        .arguments = {{"TASK", "task", VALUE_TEXT}},
        .options = {&repair, &extras, &force_repair, &report},
        .run = verify_task,
    },
    {
        .name = "conflicts",
        .summary = "List what a store has kept aside, where, and why",
        .details =
            "The newest comes first. What is kept aside is plain files, which never expire: copy\n"
            "back what you want, and delete the rest yourself.",
        .arguments = {{"STORE", "store", VALUE_TEXT}},
        .options = {&clear},
        .print = print_cleared,
        .run = list_conflicts,
    },
    {
        .name = "stat",
        .summary = "Show a key's version, and its state at each target",
        .details =
            "KEY is a path from the store's root, or an absolute one inside it. The root is `.`\n"
            "In a bucket it is an object's name after the store's prefix, exactly as it is.",
        .arguments = {{"STORE", "store", VALUE_TEXT}, {"KEY", "key", VALUE_TEXT}},
        .print = print_key,
    },
    {
        .name = "events",
        .summary = "Print what happens, one line for each event",
        .details =
            "Runs until it is interrupted or the daemon stops. With --json each line is a JSON\n"
            "text. A reader that is too slow loses events, and a `dropped` event says how many.",
        .run = follow_events,
    },
    {
        .name = "doctor",
        .summary = "Check what limits or endangers this site, and print each fix",
        .details =
            "It looks at the kernel's settings, the NIC, free space, clocks and each peer's link,\n"
            "and changes nothing. It exits with 1 after a failure, but not after a warning.",
        .print = print_findings,
        .run = ask_doctor,
    },
    {
        .name = "bench",
        .summary = "Measure the link to a peer, from memory to memory",
        .details = "It touches no store. It shares the link as one more task would, and keeps to\n"
                   "each site's --limit for the other.",
        .arguments = {{"PEER", "peer", VALUE_TEXT}},
        .options = {&bench_time, &direction},
        .print = print_bench,
        .takes_long = true,
    },
    {
        .name = "restore",
        .summary = "Rebuild a replica's tree as it was, in a new directory",
        .details =
            "Rebuilds the last moment that was kept, up to TIME; see --keep of `spate store add`.\n"
            "With PREFIX, only that folder. The replica stays as it is.\n"
            "\n"
            "TIME is local unless it has a zone: '2027-01-02 08:00', 2027-01-02T08:00:00Z,\n"
            "2027-01-02 (its start), @SECONDS, '2h ago' or 2h, yesterday, 'yesterday 08:00', now.",
        .arguments = {{"STORE", "store", VALUE_TEXT}, {"PREFIX", "prefix", VALUE_OPTIONAL_TEXT}},
        .options = {&at, &to},
        .print = print_restored,
        .takes_long = true,
    },
    {
        .name = "promote",
        .summary = "Make a replica writable, to fail over",
        .details =
            "Changes made in it travel from now on, by any task from it. It still accepts its\n"
            "sites. Prints when it last heard from them.\n"
            "\n"
            "A volume becomes the primary, and is served. Demote the old primary first; if that\n"
            "is lost, give --force. A copy that is not consistent is always refused.",
        .arguments = {{"STORE", "store", VALUE_TEXT}},
        .options = {&force_promotion},
        .print = print_promoted,
        .takes_long = true,
    },
    {
        .name = "demote",
        .summary = "Make a source or a writable store a replica",
        .details =
            "Stop what writes there first. Changes that it has not sent still travel by its\n"
            "tasks, and it refuses if no task would send them. With --discard they are given up\n"
            "instead, which ends a drill. A source needs --accept; the sites given replace those\n"
            "accepted so far.\n"
            "\n"
            "A volume drains, and is no longer served. After a split, --discard gives up the\n"
            "writes that the new primary lacks; nothing of them is kept.",
        .arguments = {{"STORE", "store", VALUE_TEXT}},
        .options = {&accept, &discard, &force_demotion},
        .print = print_demoted,
        .takes_long = true,
    },
    {
        .name = "export",
        .summary = "Print the whole configuration as YAML",
        .details = "It holds no secret. With the home's site.key, it is all that a new appliance\n"
                   "needs to take over from this one.",
        .print = print_export,
    },
    {
        .name = "apply",
        .summary = "Make the configuration what a YAML file says",
        .details =
            "FILE is as `spate export` prints it. Peers, stores and tasks that it lacks are\n"
            "removed; their files stay. Either all of it takes effect, or nothing. It prints\n"
            "what has changed, as a diff.",
        .arguments = {{"FILE", "file", VALUE_TEXT}},
        .options = {&only_diff},
        .print = print_applied,
        .run = apply_file,
    },
    {0},
};
