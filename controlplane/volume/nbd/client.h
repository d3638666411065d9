/* A client's socket on its volume's thread. */
#pragma once

#include "controlplane/volume/nbd/server.h"
#include "controlplane/volume/nbd/share.h"

struct nbd_client;

/* Takes the socket. What the pointers lead to must outlive it. */
struct nbd_client *nbd_client_new(const struct nbd_volume *volume, struct nbd_budget *budget,
                                  int fd, uint64_t size);
/* Takes no more requests, and cuts it off when those that it has are done. */
void nbd_client_dismiss(struct nbd_client *client);
bool nbd_client_is_active(const struct nbd_client *client);

/* Has it work that waits for nbd_client_resume()? */
bool nbd_client_is_held(const struct nbd_client *client);
void nbd_client_resume(struct nbd_client *client);

/* Sends what there is. Returns false, and has freed the client, when nothing of it is left. */
bool nbd_client_end_turn(struct nbd_client *client);
