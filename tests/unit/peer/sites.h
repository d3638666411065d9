/* Sites on loopback, each with a real data plane and a loop that the test turns by hand. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "controlplane/peer/peers.h"
#include "crypto/site_key.h"

struct peer_site {
    struct peers_options options;
    struct peers *peers;
    struct config *config;
    bool frozen;  /* its loop does not turn */
    char *reason; /* the last that link_changed gave */
    unsigned reports;
    unsigned ups;
};

/* cmocka's set-up for the group, and its tear-down for each test: frees every site and key. */
int sites_set_up(void **state);
int sites_tear_down(void **state);
#define sites_test(test) cmocka_unit_test_teardown(test, sites_tear_down)

const struct site_key *sites_key(void);
struct sockaddr_storage sites_address(const char *host, uint16_t port);

/* On 127.0.0.1 with a new key. */
struct peer_site *peer_site_new(void);
struct peer_site *peer_site_with_cores(unsigned cores);
struct peer_site *peer_site_at(const char *host, const struct site_key *key);

/* Closes its TCP sockets; and listens again on the same port, with its `options` and `config`. */
void peer_site_stop(struct peer_site *site);
void peer_site_start(struct peer_site *site);

/* Makes `name` the site's only peer. It is dialled unless `host` is NULL. */
void peer_site_trust_key(struct peer_site *site, const char *name, const struct site_key *key,
                         const char *host, uint16_t port);
void peer_site_trust(struct peer_site *site, const struct peer_site *other, const char *host);
void peer_site_trust_nobody(struct peer_site *site);

/* json_decref() it. */
json_t *peer_site_status(const struct peer_site *site);
json_int_t peer_site_refused(const struct peer_site *site, const char *cause);

/* Turns every loop once, without waiting. */
void sites_turn(void);
void sites_run_for(unsigned milliseconds);

/* For `while (!done) sites_wait()`: turns the loops, and fails a test that has run too long. */
void sites_wait(void);

void sites_wait_for_link(const struct peer_site *one, const struct peer_site *other);
void sites_wait_for_reason(const struct peer_site *site, const char *part);
