/* The running site, as its checks see it. Control thread only. */
#pragma once

#include "controlplane/base/checkup/checklist.h"
#include "controlplane/config/options.h"
#include "controlplane/peer/peers.h"
#include "controlplane/probe/wire.h"

/* What it points to outlives the doctor. */
struct patient {
    struct wiring wiring;
    const struct daemon_options *options;
    const char *home;
    struct settings *settings;
    struct engine *engine;
    struct peers *peers;
    const struct cluster *cluster; /* NULL in a single daemon */
    const char *own_key;
};

/* What one report is made from. */
struct chart {
    const struct patient *patient;
    const struct config *config;
    const json_t *status; /* this daemon's own */
    const char *spate;    /* the command that reaches this daemon */
    json_t *list;
};

/* What follows `prefix`, such as "xdp:", in --nic; NULL for another port. */
const char *chart_port(const struct chart *chart, const char *prefix);

/* The entry of that name in one of the status's lists, or NULL. */
const json_t *chart_entry(const struct chart *chart, const char *list, const char *name);
