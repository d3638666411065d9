#include "controlplane/cli/check.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/command_options.h"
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
        .options = {&option_rotate_key},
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
        .options = {&option_limit},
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
        .options = {&option_key, &option_address, &option_no_address, &option_limit,
                    &option_no_limit},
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
        .options = {&option_accept, &option_writable, &option_privileged, &option_keep,
                    &option_keep_every, &option_feed, &option_scan, &option_endpoint,
                    &option_region, &option_profile, &option_ca, &option_size, &option_overwrite},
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
        .options = {&option_accept, &option_privileged, &option_no_privileged, &option_keep,
                    &option_keep_every, &option_no_keep, &option_feed, &option_scan,
                    &option_endpoint, &option_no_endpoint, &option_region, &option_no_region,
                    &option_profile, &option_no_profile, &option_ca, &option_no_ca,
                    &option_new_size, &option_set_writable, &option_no_writable},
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
        .options = {&option_size, &option_overwrite},
    },
    {
        .name = "store token",
        .summary = "Print the secret that a bucket's webhook needs",
        .details = "For a store with --feed webhook. Have the bucket's server post its events to\n"
                   "/feeds/NAME at the address of `spated --http`, with this as its bearer token.",
        .arguments = {{"NAME", "name", VALUE_TEXT}},
        .options = {&option_rotate},
        .print = print_token,
        .takes_long = true,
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
        .options = {&option_prefix, &option_include, &option_exclude, &option_workers,
                    &option_deletes, &option_only, &option_limit, &option_compress,
                    &option_sync_mode, &option_async_mode, &option_min_copies, &option_list_only},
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
        .options = {&option_target, &option_prefix, &option_no_prefix, &option_include,
                    &option_no_include, &option_exclude, &option_no_exclude, &option_workers,
                    &option_deletes, &option_no_deletes, &option_only, &option_limit,
                    &option_no_limit, &option_compress, &option_sync_mode, &option_async_mode,
                    &option_no_async, &option_min_copies},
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
        .options = {&option_confirm_deletes},
    },
    {
        .name = "status",
        .summary = "Show the peers, stores and tasks, and what is amiss",
        .arguments = {{"TASK", "task", VALUE_OPTIONAL_TEXT}},
        .options = {&option_check, &option_max_lag},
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
        .options = {&option_cascade, &option_timeout},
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
        .options = {&option_repair, &option_extras, &option_force_repair, &option_report},
        .run = verify_task,
    },
    {
        .name = "conflicts",
        .summary = "List what a store has kept aside, where, and why",
        .details =
            "The newest comes first. What is kept aside is plain files, which never expire: copy\n"
            "back what you want, and delete the rest yourself.",
        .arguments = {{"STORE", "store", VALUE_TEXT}},
        .options = {&option_clear},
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
        .options = {&option_bench_time, &option_direction},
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
        .options = {&option_at, &option_to},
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
        .options = {&option_force_promotion},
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
        .options = {&option_accept, &option_discard, &option_force_demotion},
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
        .options = {&option_only_diff},
        .print = print_applied,
        .run = apply_file,
    },
    {0},
};
