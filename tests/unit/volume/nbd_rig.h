/* An NBD server with its two threads and one volume in memory, and a client that speaks bytes. */
#pragma once

#include "controlplane/volume/nbd/protocol.h"
#include "controlplane/volume/nbd/server.h"
#include "controlplane/volume/ring.h"

#include <stdatomic.h>

#define RIG_VOLUME "disk"

enum {
    RIG_CONTENT = 40 * 1024 * 1024, /* what lies beyond is forgotten, and reads as zeros */
};

struct nbd_rig {
    char *directory;
    char *path;
    struct event_base *base;
    GThread *control;
    struct nbd_server *server;
    struct ring *ring;
    struct chunk_pool *pool;
    struct nbd_export *export;
    size_t memory;
    uint64_t size;
    uint8_t *content;
    GQueue waiting;
    struct errand work;
    bool has_work;

    /* For the test's thread. */
    atomic_bool is_holding; /* no request is done */
    atomic_int error;       /* of flushes, and of whatever touches `faulty_offset` */
    atomic_ullong faulty_offset;
    atomic_uint submitted[VOLUME_FLUSH + 1];
    atomic_uint waiting_count;
    atomic_uint most_waiting;
    atomic_uint flushes_too_soon; /* submitted while a write was not done */
    atomic_ullong zeroed[2];      /* bytes, by `keep_allocated` */
    atomic_uint clients;
};

struct nbd_rig *nbd_rig_start(uint64_t size, size_t memory);
void nbd_rig_free(struct nbd_rig *rig);
void nbd_rig_serve(struct nbd_rig *rig, uint64_t size);
void nbd_rig_withdraw(struct nbd_rig *rig, const char *reason);
void nbd_rig_release(struct nbd_rig *rig);
void nbd_rig_await(const atomic_uint *counter, unsigned value);

/* The client's calls fail the test if the server stays silent. */
int nbd_dial(const struct nbd_rig *rig);
int nbd_greet(const struct nbd_rig *rig, uint32_t flags);
/* Up to the transmission phase. */
int nbd_join(const struct nbd_rig *rig);

void nbd_put(int fd, const void *bytes, size_t length);
void nbd_get(int fd, void *bytes, size_t length);
uint64_t nbd_get_number(int fd, size_t size);
/* Reads until the server closes, and closes too. Returns how many bytes came. */
size_t nbd_get_end(int fd);

void nbd_put_option(int fd, uint32_t option, const void *data, size_t length);
/* For NBD_OPT_INFO and NBD_OPT_GO. */
void nbd_put_choice(int fd, uint32_t option, const char *name);
/* Returns the length of the data, which is still to be read. */
size_t nbd_expect_option_reply(int fd, uint32_t option, uint32_t type);
void nbd_expect_refusal(int fd, uint32_t option, uint32_t type, const char *words);
/* The replies to a successful NBD_OPT_INFO or NBD_OPT_GO. */
void nbd_expect_description(int fd, uint32_t option, uint64_t size);

void nbd_append_request(GByteArray *bytes, struct nbd_request request);
void nbd_put_request(int fd, struct nbd_request request);
void nbd_expect_reply(int fd, uint64_t cookie, enum nbd_error error);
