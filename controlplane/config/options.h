/* spated's command line. */
#pragma once

#include "controlplane/nats/address.h"
#include "dataplane/dataplane.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    LEASE_SECONDS = 10, /* the default */
    LEASE_SECONDS_MIN = 2,
    LEASE_SECONDS_MAX = 600,
};

struct daemon_options {
    char *home;
    char *site; /* or NULL */
    char *nic;
    char *nbd;     /* absolute; or NULL, for the socket in the home */
    char *control; /* absolute; or NULL */
    struct sockaddr_storage listen;
    struct sockaddr_storage http; /* AF_UNSPEC for none */
    struct nats_address *cluster; /* or NULL */
    unsigned lease_seconds;       /* 0: the default */
    size_t memory;
    unsigned cpus[DATAPLANE_CORES_MAX]; /* of --cores */
    unsigned cpu_count;
    gboolean help;
    gboolean version;
};

extern const char daemon_help[];

/* Fills in defaults too. The options are to be cleared also after a failure. */
bool daemon_options_parse(struct daemon_options *options, int argc, char **argv, GError **error);
void daemon_options_clear(struct daemon_options *options);
