/* Everything that replicates: the catalog, and a thread for each store. Calls: control thread. */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/feed/delivery.h"
#include "controlplane/steward/roles.h"
#include "controlplane/verify/verify.h"
#include "dataplane/stream.h"

#include <event2/event.h>
#include <jansson.h>

struct decoder;
struct engine;
struct sample;
struct engine_order;
struct engine_wait;
struct nbd_server;

/*
 * Opens the catalog in `home`. `memory` bounds its caches and the content shared between targets.
 * `base` must be made after evthread_use_pthreads(). If `config` has a volume, the engine does
 * without a catalog that cannot be opened, as it does without one that fails later.
 */
struct engine *engine_new(struct event_base *base, const char *home, size_t memory,
                          const struct config *config, GError **error);

/* Has the catalog that engine_new() opened, if any, ever had a store? */
bool engine_remembers_stores(const struct engine *engine);

/* The data plane's `on_stream`, with the engine as its context. */
stream_arrival_fn engine_on_stream;

/* Comes before the first engine_apply(). Volumes are served by `nbd`, which is at `nbd_path`. */
void engine_attach(struct engine *engine, struct dataplane *dataplane, struct nbd_server *nbd,
                   const char *nbd_path);
const char *engine_nbd_path(const struct engine *engine);

/* Takes over a peer's stream with PURPOSE_PROBE. `rest` is what follows its greeting. */
typedef void probe_arrival_fn(void *context, struct stream *stream, const char *peer,
                              struct decoder *rest);
/* While it is NULL, such streams are turned away. */
void engine_on_probe(struct engine *engine, probe_arrival_fn *admit, void *context);

/* Makes what runs match a configuration that is valid and already durable. Keeps no pointer. */
void engine_apply(struct engine *engine, const struct config *config);

/* A link came up (`reason` is NULL), or is down for `reason`. */
void engine_link_changed(struct engine *engine, const char *peer, const char *reason);

/* Sets "nbd", "stores" and "tasks" in `status`, and the limits of its "peers"; see docs/status.md.
 */
void engine_status(struct engine *engine, json_t *status);
/* One of those "stores", without asking the others. */
json_t *engine_store_status(struct engine *engine, const struct store_config *store);

/*
 * Waits for a task, or for all if `task` is NULL; with `cascade`, for the sites beyond too. `done`
 * runs once, later, on the control thread, with NULL or one printable line that says what failed;
 * the wait is then gone.
 */
struct engine_wait *engine_wait(struct engine *engine, const char *task, bool cascade,
                                void (*done)(void *context, const char *failure), void *context);
/* `done` will not run. */
void engine_cancel_wait(struct engine_wait *wait);

/*
 * An order's reports come later, on the control thread; `report` is valid during the call. With the
 * one that has "done", the order is gone. The engine fills in where a request's reports go.
 */
typedef void engine_report_fn(void *context, json_t *report);

/* Of a task that exists. After a report, none but the last comes until it is resumed. */
struct engine_order *engine_verify(struct engine *engine, struct verify_request request,
                                   engine_report_fn *report, void *context, GError **error);
void engine_resume_verify(const struct engine_order *order);
/* In a store that exists. If that is being restarted, the step is taken once it runs. */
struct engine_order *engine_take_role_step(struct engine *engine, const char *store,
                                           struct role_request request, engine_report_fn *report,
                                           void *context);
/* The same for a volume's primary. Its one report has "done" and "failure". */
struct engine_order *engine_grow_volume(struct engine *engine, const char *store, uint64_t size,
                                        engine_report_fn *report, void *context);
/* No more reports will come. */
void engine_cancel_order(struct engine_order *order);

/* Gives a store's feed a message. `done` runs once, later, on the control thread. */
void engine_deliver(struct engine *engine, const struct store_config *store, GBytes *message,
                    delivered_fn *done, void *context);

/* False while the catalog has failed, and with it all stores but volumes. */
bool engine_has_catalog(const struct engine *engine);

/* While held, or `discarding`, a store's tasks count as paused. `store` is its id. */
void engine_hold_tasks(struct engine *engine, uint64_t store, bool held);

/*
 * While released, a volume does not run, and its image and records are not locked. `store` is its
 * id. False if it is still closing after a moment; the release stands all the same.
 */
bool engine_release_volume(struct engine *engine, uint64_t store, bool released);

/* These name a store or a task that exists. They fail for a volume, and while it is not running. */
bool engine_rescan(struct engine *engine, const char *store, GError **error);
bool engine_confirm_deletes(struct engine *engine, const char *task, GError **error);
bool engine_sample(struct engine *engine, const char *store, struct sample *sample, GError **error);
/* A new object, as docs/status.md describes it; NULL also for a key that is not known. */
json_t *engine_stat(struct engine *engine, const char *store, const char *key, GError **error);
/* For a store that accepts; see steward/conflict_list.h. Clearing is durable. */
json_t *engine_list_conflicts(struct engine *engine, const char *store, uint64_t left,
                              GError **error);
bool engine_clear_conflicts(struct engine *engine, const char *store, uint64_t *cleared,
                            GError **error);

/*
 * Sets the one listener for events; NULL for none, which costs nothing. It runs on the control
 * thread, with an array of events as docs/status.md describes them, which it does not own.
 */
void engine_listen(struct engine *engine, void (*listener)(void *context, json_t *events),
                   void *context);

/* Stops the stores and closes their streams. The data plane stops next, and then engine_free(). */
void engine_stop(struct engine *engine);
void engine_free(struct engine *engine);
