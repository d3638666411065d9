/*
 * The key-value bucket that has a site's members and the maps of its sources. Every write is a
 * compare-and-swap. Calls block for two seconds at most, on any thread, once the link has been up.
 */
#pragma once

#include "controlplane/cluster/hub.h"

enum ledger_kind {
    LEDGER_MEMBER,
    LEDGER_RANGES,
};

struct ledger_key {
    enum ledger_kind kind;
    uint64_t id; /* of the member, or of the source */
};

struct ledger_entry {
    struct ledger_key key;
    uint64_t revision; /* 0 if the key is absent. Revisions rise across all keys. */
    int64_t time_ns;   /* by the server's clock; 0 in news */
    GBytes *value;     /* NULL if it is absent or has been cleared */
};

void ledger_entry_clear(struct ledger_entry *entry);
typedef struct ledger_entry owned_entry;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(owned_entry, ledger_entry_clear)

/* Makes the bucket if it is missing. That may take a few seconds more. */
bool ledger_ensure(const struct hub *hub, GError **error);
/* For messages to operators. The caller g_free()s it. */
char *ledger_describe(const struct hub *hub, struct ledger_key key);

/* Asks the bucket's leader. */
bool ledger_read(const struct hub *hub, struct ledger_key key, struct ledger_entry *entry,
                 GError **error);
/* A new array of struct ledger_key, cleared ones included. */
GArray *ledger_list(const struct hub *hub, GError **error);

enum ledger_outcome {
    LEDGER_WRITTEN,
    LEDGER_OUTDATED, /* the key is no longer at that revision */
    LEDGER_FAILED,   /* with an error; it may have been written, or may yet be */
};

/* Replaces what is at `*revision`, and updates that. A `value` of NULL clears the key. */
enum ledger_outcome ledger_swap(const struct hub *hub, struct ledger_key key, GBytes *value,
                                uint64_t *revision, GError **error);
/* Removes the trace of a key that was cleared long ago. */
void ledger_sweep(const struct hub *hub, const struct ledger_entry *entry);

/* Writers tell all members what they have written. News may be lost, or come out of order. */
natsSubscription *ledger_subscribe(const struct hub *hub, GError **error);
/* False if none has come in that time, which may be 0. */
bool ledger_next_news(natsSubscription *news, int64_t wait_ms, struct ledger_entry *entry);

/* Sets an error that begins with `what`, for a call that has just failed. Returns false. */
bool ledger_fail(GError **error, const char *what, natsStatus status, jsErrCode code);
/* The next message of a subscription, or NULL. */
natsMsg *ledger_next_message(natsSubscription *subscription, int64_t wait_ms);
