/*
 * How NATS servers are reached: nats://HOST[:PORT][,HOST[:PORT]]...[/STREAM][?OPTION=VALUE&...], or
 * tls:// to insist on TLS. It holds no secret: options name files on the daemon's machine.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum nats_use {
    NATS_FOR_FEED,    /* it names a stream, and may have subject= and consumer= */
    NATS_FOR_CLUSTER, /* it names none, and may have replicas= */
};

struct nats_address {
    GStrv servers;
    bool needs_tls;
    char *stream;
    /* Each of these may be NULL. */
    char *subject;
    char *consumer;
    char *user;
    char *password_file;
    char *token_file;
    char *creds_file;
    char *ca_file;
    char *cert_file;
    char *key_file;
    unsigned replicas; /* of what a cluster stores; 0: three where there are as many servers */
};

/* Touches no file and no server. An error never repeats the URL, which may hold a secret. */
struct nats_address *nats_address_parse(const char *url, enum nats_use use, GError **error);
struct nats_address *nats_address_copy(const struct nats_address *address);
void nats_address_free(struct nats_address *address);
