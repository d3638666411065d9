#include "controlplane/cli/command_options.h"

const struct command_option option_key = {
    .name = "key",
    .argument = {"KEY", "key", VALUE_TEXT},
    .help = "What `spate id` prints at the peer",
};
const struct command_option option_address = {
    .name = "address",
    .argument = {"HOST[:PORT]", "address", VALUE_TEXT},
    .help = "Where to dial the peer. The default port is 7440",
};
const struct command_option option_accept = {
    .name = "accept",
    .argument = {"SITE", "accept", VALUE_LIST},
    .help = "A site that may write here. May be repeated",
};
const struct command_option option_writable = {
    .name = "writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .help = "With --accept: changes made here travel too",
    .constant = "true",
};
const struct command_option option_privileged = {
    .name = "privileged",
    .argument = {NULL, "privileged", VALUE_CONSTANT},
    .help = "Let peers set setuid and setgid bits, and security.* xattrs",
    .constant = "true",
};
const struct command_option option_endpoint = {
    .name = "endpoint",
    .argument = {"URL", "endpoint", VALUE_TEXT},
    .help = "A bucket's server, such as https://minio.example.net:9000",
};
const struct command_option option_region = {
    .name = "region",
    .argument = {"R", "region", VALUE_TEXT},
    .help = "A bucket's region",
};
const struct command_option option_profile = {
    .name = "profile",
    .argument = {"P", "profile", VALUE_TEXT},
    .help = "The profile in the daemon's AWS files that has the credentials",
};
const struct command_option option_ca = {
    .name = "ca",
    .argument = {"FILE", "ca_file", VALUE_PATH},
    .help = "The certificates by which to trust a bucket's server",
};
const struct command_option option_size = {
    .name = "size",
    .argument = {"SIZE", "size", VALUE_SIZE},
    .help = "A volume's size, such as 100G. Creates a missing image",
};
const struct command_option option_new_size = {
    .name = "size",
    .argument = {"SIZE", "size", VALUE_SIZE},
    .help = "Grow a primary volume to this size. Its replicas follow",
};
const struct command_option option_overwrite = {
    .name = "overwrite",
    .argument = {NULL, "overwrite", VALUE_CONSTANT},
    .help = "Let a replica volume's first copy replace the data in it",
    .constant = "true",
};
const struct command_option option_async_mode = {
    .name = "async",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "Of a volume: answer writes without waiting for the targets",
    .constant = "true",
};
const struct command_option option_sync_mode = {
    .name = "sync",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "Of a volume: answer writes once the targets have them too",
    .constant = "false",
};
const struct command_option option_min_copies = {
    .name = "min-copies",
    .argument = {"N", "min_copies", VALUE_COPIES},
    .help = "Writes wait for N copies in sync, with the primary. Default: 2",
};
const struct command_option option_check = {
    .name = "check",
    .argument = {NULL, "check", VALUE_CONSTANT},
    .help = "Exit with 1 if anything is amiss",
    .constant = "true",
};
const struct command_option option_max_lag = {
    .name = "max-lag",
    .argument = {"TIME", "max_lag", VALUE_SECONDS},
    .help = "As --check, and a target that lags by more is amiss",
};
const struct command_option option_target = {
    .name = "target",
    .argument = {"TARGET", "targets", VALUE_LIST},
    .help = "PEER:STORE, or STORE on this site. May be repeated",
};
const struct command_option option_prefix = {
    .name = "prefix",
    .argument = {"P", "prefix", VALUE_TEXT},
    .help = "Only the folder P of the source. Keys keep their full path",
};
const struct command_option option_include = {
    .name = "include",
    .argument = {"GLOB|@FILE", "include", VALUE_PATTERNS},
    .help = "Only what matches. May be repeated",
};
const struct command_option option_exclude = {
    .name = "exclude",
    .argument = {"GLOB|@FILE", "exclude", VALUE_PATTERNS},
    .help = "Nothing that matches, even if included. May be repeated",
};
const struct command_option option_workers = {
    .name = "workers",
    .argument = {"N", "workers", VALUE_WORKERS},
    .help = "How many workers move the task's keys: 1 to 256, or auto",
};
const struct command_option option_limit = {
    .name = "limit",
    .argument = {"RATE", "limit", VALUE_LIMIT},
    .help = "Send no faster than this. May be repeated",
};
const struct command_option option_timeout = {
    .name = "timeout",
    .argument = {"TIME", "timeout", VALUE_TIMEOUT},
    .help = "Fail after this long, such as 30s or 5m",
};
const struct command_option option_bench_time = {
    .name = "time",
    .argument = {"TIME", "seconds", VALUE_SECONDS},
    .help = "How long in each direction, from 1s to 60s. Default: 5s",
};
const struct command_option option_direction = {
    .name = "direction",
    .argument = {"send|receive|both", "direction", VALUE_CHOICE},
    .help = "To the peer, from it, or one after the other. Default: both",
};
const struct command_option option_feed = {
    .name = "feed",
    .argument = {"auto|fanotify|inotify|minio|webhook|none|URL", "feed", VALUE_CHOICE_OR_URL},
    .help = "How its own changes are found. With none, only by scans",
};
const struct command_option option_scan = {
    .name = "scan",
    .argument = {"TIME|auto", "scan_seconds", VALUE_SECONDS_OR_AUTO},
    .help = "The pause between scans",
};
const struct command_option option_keep = {
    .name = "keep",
    .argument = {"TIME", "keep_seconds", VALUE_SECONDS},
    .help = "Keep a replica's past for this long, for `spate restore`",
};
const struct command_option option_keep_every = {
    .name = "keep-every",
    .argument = {"TIME", "keep_every_seconds", VALUE_SECONDS},
    .help = "The time between the moments that are kept. Default: 1h",
};
const struct command_option option_only = {
    .name = "only",
    .argument = {"history|live|all", "only", VALUE_CHOICE},
    .help = "Only what was there already, or only changes from now on",
};
const struct command_option option_compress = {
    .name = "compress",
    .argument = {"auto|on|off", "compress", VALUE_CHOICE},
    .help = "Compress what shrinks. Default: auto, while the link is the limit",
};
const struct command_option option_deletes = {
    .name = "deletes",
    .argument = {NULL, "deletes", VALUE_CONSTANT},
    .help = "Delete at the targets what is deleted at the source",
    .constant = "true",
};
const struct command_option option_list_only = {
    .name = "dry-run",
    .argument = {NULL, "dry_run", VALUE_CONSTANT},
    .help = "List and count what the task would send, and add nothing",
    .constant = "true",
};
const struct command_option option_confirm_deletes = {
    .name = "confirm-deletes",
    .argument = {NULL, "confirm_deletes", VALUE_CONSTANT},
    .help = "Let the deletes that are held go ahead",
    .constant = "true",
};
const struct command_option option_at = {
    .name = "at",
    .argument = {"TIME", "at", VALUE_MOMENT},
    .help = "The moment to go back to",
    .required = true,
};
const struct command_option option_to = {
    .name = "to",
    .argument = {"PATH", "to", VALUE_PATH},
    .help = "A new directory, outside every store",
    .required = true,
};
const struct command_option option_cascade = {
    .name = "cascade",
    .argument = {NULL, "cascade", VALUE_CONSTANT},
    .help = "Also wait for the sites that the targets send on to",
    .constant = "true",
};
const struct command_option option_clear = {
    .name = "clear",
    .argument = {NULL, "clear", VALUE_CONSTANT},
    .help = "Empty the list. No file is deleted",
    .constant = "true",
};
const struct command_option option_repair = {
    .name = "repair",
    .argument = {NULL, "repair", VALUE_CONSTANT},
    .help = "Send again what is missing or different",
    .constant = "true",
};
const struct command_option option_extras = {
    .name = "extras",
    .argument = {NULL, "extras", VALUE_CONSTANT},
    .help = "With --repair: move aside what the source does not have",
    .constant = "true",
};
const struct command_option option_force_repair = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "With --repair, of a volume: in doubt, overwrite the replica",
    .constant = "true",
};
const struct command_option option_rotate = {
    .name = "rotate",
    .argument = {NULL, "rotate", VALUE_CONSTANT},
    .help = "Make a new one. The old one stops working at once",
    .constant = "true",
};
const struct command_option option_rotate_key = {
    .name = "rotate",
    .argument = {NULL, "rotate", VALUE_CONSTANT},
    .help = "Replace the key first. Every peer must then be given the new one",
    .constant = "true",
};
const struct command_option option_report = {
    .name = "report",
    .argument = {"FILE", "report", VALUE_TEXT},
    .help = "Write every key's size and SHA-256 there, as JSON lines",
};
const struct command_option option_force_promotion = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "Even if it may lack changes",
    .constant = "true",
};
const struct command_option option_discard = {
    .name = "discard",
    .argument = {NULL, "discard", VALUE_CONSTANT},
    .help = "Give up what is unsent. Files go to .spate/conflicts/",
    .constant = "true",
};
const struct command_option option_force_demotion = {
    .name = "force",
    .argument = {NULL, "force", VALUE_CONSTANT},
    .help = "Even if some changes would never be sent; they stay",
    .constant = "true",
};

const struct command_option option_only_diff = {
    .name = "dry-run",
    .argument = {NULL, "dry_run", VALUE_CONSTANT},
    .help = "Check the file and print the difference, but change nothing",
    .constant = "true",
};

/* `store set` takes these only for the daemon to say which command does that. */
const struct command_option option_set_writable = {
    .name = "writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .constant = "true",
};
const struct command_option option_no_writable = {
    .name = "no-writable",
    .argument = {NULL, "writable", VALUE_CONSTANT},
    .constant = "false",
};

const struct command_option option_no_async = {
    .name = "no-async",
    .argument = {NULL, "async", VALUE_CONSTANT},
    .help = "The same as --sync",
    .constant = "false",
};
const struct command_option option_no_address = {
    .name = "no-address",
    .argument = {NULL, "address", VALUE_CONSTANT},
    .help = "Wait for the peer to dial",
    .constant = "null",
};
const struct command_option option_no_limit = {
    .name = "no-limit",
    .argument = {NULL, "limit", VALUE_CONSTANT},
    .help = "Send as fast as the link allows",
    .constant = "null",
};
const struct command_option option_no_privileged = {
    .name = "no-privileged",
    .argument = {NULL, "privileged", VALUE_CONSTANT},
    .help = "Take that right away",
    .constant = "false",
};
const struct command_option option_no_endpoint = {
    .name = "no-endpoint",
    .argument = {NULL, "endpoint", VALUE_CONSTANT},
    .help = "The default server again",
    .constant = "null",
};
const struct command_option option_no_region = {
    .name = "no-region",
    .argument = {NULL, "region", VALUE_CONSTANT},
    .help = "The default region again",
    .constant = "null",
};
const struct command_option option_no_profile = {
    .name = "no-profile",
    .argument = {NULL, "profile", VALUE_CONSTANT},
    .help = "The default credentials again",
    .constant = "null",
};
const struct command_option option_no_ca = {
    .name = "no-ca",
    .argument = {NULL, "ca_file", VALUE_CONSTANT},
    .help = "Trust the system's certificates again",
    .constant = "null",
};
const struct command_option option_no_include = {
    .name = "no-include",
    .argument = {NULL, "include", VALUE_CONSTANT},
    .help = "Include everything again",
    .constant = "[]",
};
const struct command_option option_no_exclude = {
    .name = "no-exclude",
    .argument = {NULL, "exclude", VALUE_CONSTANT},
    .help = "Exclude nothing",
    .constant = "[]",
};
const struct command_option option_no_prefix = {
    .name = "no-prefix",
    .argument = {NULL, "prefix", VALUE_CONSTANT},
    .help = "The whole source again",
    .constant = "\"\"",
};
const struct command_option option_no_deletes = {
    .name = "no-deletes",
    .argument = {NULL, "deletes", VALUE_CONSTANT},
    .help = "Delete nothing at the targets",
    .constant = "false",
};
const struct command_option option_no_keep = {
    .name = "no-keep",
    .argument = {NULL, "keep_seconds", VALUE_CONSTANT},
    .help = "Keep only deleted content, for a day. Older history goes",
    .constant = "0",
    .second_parameter = "keep_every_seconds",
};
