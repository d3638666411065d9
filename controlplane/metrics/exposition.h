/* A daemon's status in Prometheus's text format. */
#pragma once

#include <glib.h>
#include <jansson.h>

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Changes `status`. The caller unrefs the text. */
GBytes *exposition_of(json_t *status);
