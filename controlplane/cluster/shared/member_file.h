/* HOME/cluster.json: a member's id, and the last revision that it saw. Calls block. */
#pragma once

#include "controlplane/config/shared_record.h"

/* In a home that has never joined, it sets `*record` to NULL and `*member` to a new id. */
bool member_file_load(const char *home, const char *site, uint64_t *member,
                      struct shared_record **record, GError **error);
/* In one step, durably. */
bool member_file_save(const char *home, uint64_t member, const struct shared_record *record,
                      GError **error);

/* For a daemon without --cluster, which must not run in a member's home. */
bool member_file_check_absent(const char *home, GError **error);
