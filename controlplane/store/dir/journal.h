/*
 * Writing `.spate/journal/`: a log of memos for each moment after which something changed, named
 * by that moment. A commit belongs wholly to the period in which it began.
 */
#pragma once

#include "controlplane/store/dir/gate.h"
#include "controlplane/store/dir/visit.h"

struct journal {
    struct gate *gate;

    /* These change only while `landing` is held alone. */
    bool loaded;
    GArray *moments;
    uint64_t moment;   /* at which this period began; 0 while no tree is kept */
    uint64_t previous; /* of the log before this period's */

    /* Under `appending`. The sets may forget, which only costs room. */
    uint64_t length;
    GHashTable *noted; /* keys whose state is in this period's log */
    GHashTable *fresh; /* inodes that first landed in this period */

    GMutex syncing;
    uint64_t synced;
    atomic_int sync_failure; /* a later sync would succeed, so this stays until it is loaded anew */
};

struct journal *journal_new(const char *identity);
void journal_free(struct journal *journal);

/* Reads it again, which begins the history, or ends it in a store that keeps none. */
int journal_reload(struct visit *visit);

/* Gives up every moment so far, and reads it again. */
int journal_restart(struct visit *visit);

/* Unless it fails, the period lasts until journal_leave(). */
int journal_enter(struct visit *visit);
void journal_leave(struct journal *journal);

/* Once entered: adds memos, and makes the log durable. Takes the strings out of the set `keys`. */
int journal_append(struct visit *visit, GByteArray *memos, GHashTable *keys);

/* Gives up the moments before this one, durably. */
int journal_forget_before(struct visit *visit, uint64_t moment);

/* Fills `logs` with the moments, as uint64_t and in order, of the logs in the journal's directory.
 */
int journal_list(int directory, GArray *logs);
int journal_open_log(int directory, uint64_t moment, int flags);
int journal_remove_log(int directory, uint64_t moment);
