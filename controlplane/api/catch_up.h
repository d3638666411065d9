/* The control socket of a cluster's member: a call first waits for the site's configuration. */
#pragma once

#include "controlplane/rpc/rpc.h"

/* Stands in for api_handle(). */
rpc_handler_fn api_handle_when_current;
