/*
 * The methods that cover a whole site of several members. Each is given a request that has been
 * checked, ends its call, and has the members run the same method for their own part.
 *
 *   gather.c    puts one question to all members
 *   holders.c   keeps asking who holds which keys of a source
 */
#pragma once

#include "controlplane/api/entries.h"
#include "controlplane/api/request.h"

/* Has a client called a member of a cluster? */
bool request_is_for_site(const struct request *request);

void site_status(const struct request *request);
/* Of a member that has not joined, and so knows of no other. Takes its `own` status. */
void site_status_alone(const struct request *request, json_t *own);
/* `task` is NULL for all. */
void site_wait(const struct request *request, const char *task, bool cascade);
void site_verify(const struct request *request, const struct task_config *task);
void site_events(const struct request *request);
void site_stat(const struct request *request);
void site_rescan(const struct request *request);
/* Of a task that is resumed. Answers with the task. */
void site_confirm_deletes(const struct request *request);
void site_list_conflicts(const struct request *request);
void site_clear_conflicts(const struct request *request);
/* Runs handle_set() again, with a sample of the source's keys from all members. */
void site_set_with_sample(const struct request *request);

/* Adds what the member that asked must know of this one, to merge its status. */
void member_complete_status(const struct request *request, json_t *status);
/* Does this member hold the key of that source, or of one that is copied to that store? */
bool member_holds_key(const struct request *request, const struct store_config *store,
                      const char *key);

/* Methods that only members call. */
void handle_held(const struct request *request);
void handle_wait_within(const struct request *request);
void handle_sample(const struct request *request);
void handle_confirm_deletes(const struct request *request);
