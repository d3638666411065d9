#pragma once

#include "controlplane/nats/address.h"

#include <nats/nats.h>

/*
 * Reads the files that the address names, and sets up TLS and signing in. The address must
 * outlive the connection.
 */
bool nats_credentials_load(natsOptions *options, const struct nats_address *address,
                           GError **error);
