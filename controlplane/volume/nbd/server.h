/*
 * The NBD server. The control thread listens and negotiates; a client that has chosen a volume
 * moves to that volume's thread.
 */
#pragma once

#include "controlplane/volume/request.h"

#include <glib.h>

struct event_base;
struct ring;
struct nbd_server;
struct nbd_export;

/* The control thread's. The socket's group may connect. NULL with `error`. */
struct nbd_server *nbd_server_start(struct event_base *base, const char *path, GError **error);
/* Every export must be gone. Removes the socket. */
void nbd_server_free(struct nbd_server *server);

struct nbd_volume {
    const char *name;
    struct ring *ring;
    struct chunk_pool *pool;
    /*
     * For the requests of all its clients; more wait in their sockets. Beyond it each client has a
     * buffer of 128 KiB, and may always hold one chunk.
     */
    size_t memory;
    /* Never called inside a request's `done`, nor inside any call below. */
    void (*submit)(void *context, struct volume_request *request);
    void *context;
};

/* All that follows runs on the volume's thread. A new export is not served. */
struct nbd_export *nbd_export_new(struct nbd_server *server, const struct nbd_volume *volume);
/* Lists it and lets clients in. A client keeps the size that it was told. */
void nbd_export_serve(struct nbd_export *export, uint64_t size);
/* New clients are told `reason`. Those that it has get the answers that are due, and are cut off.
 */
void nbd_export_withdraw(struct nbd_export *export, const char *reason);
/* Sends the answers that this turn has gathered. Call it after the mirror's end of turn. */
void nbd_export_end_turn(struct nbd_export *export);
void nbd_export_set_memory(struct nbd_export *export, size_t memory);
unsigned nbd_export_clients(const struct nbd_export *export);
/*
 * Withdraws it, and frees it once every request is done and every client gone. Until `freed`, which
 * never runs inside a call, turns must still be ended and a flush may still be submitted.
 */
void nbd_export_free(struct nbd_export *export, void (*freed)(void *context), void *context);
