/* The options that commands.c gives to its commands. */
#pragma once

#include "controlplane/cli/command.h"

extern const struct command_option option_key, option_address, option_accept, option_writable,
    option_privileged, option_endpoint, option_region, option_profile, option_ca, option_size,
    option_new_size, option_overwrite, option_async_mode, option_sync_mode, option_min_copies,
    option_check, option_max_lag, option_target, option_prefix, option_include, option_exclude,
    option_workers, option_limit, option_timeout, option_bench_time, option_direction, option_feed,
    option_scan, option_keep, option_keep_every, option_only, option_compress, option_deletes,
    option_list_only, option_confirm_deletes, option_at, option_to, option_cascade, option_clear,
    option_repair, option_extras, option_force_repair, option_rotate, option_rotate_key,
    option_report, option_force_promotion, option_discard, option_force_demotion, option_only_diff,
    option_set_writable, option_no_writable, option_no_async, option_no_address, option_no_limit,
    option_no_privileged, option_no_endpoint, option_no_region, option_no_profile, option_no_ca,
    option_no_include, option_no_exclude, option_no_prefix, option_no_deletes, option_no_keep;
