#pragma once

#include "dataplane/dataplane.h"

#include <jansson.h>

/* Sets the load of the process and its cores in a status that has its "tasks". */
void load_status(struct dataplane *dataplane, json_t *status);
