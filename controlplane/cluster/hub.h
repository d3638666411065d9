/* What the parts of a cluster share: one site's corner of NATS. Constant; any thread. */
#pragma once

#include "controlplane/config/clustered.h"
#include "controlplane/nats/connection.h"

struct hub {
    struct nats_link *link;
    const char *site;
    /* The site's name as it may stand in a subject, or in the name of a stream or a bucket. */
    const char *token;
    uint64_t member;         /* random, and kept in the home */
    const char *member_name; /* for operators: the host's name, and the port of --listen */
    unsigned replicas;       /* as asked for, or 0 */
};

/*
 * These block for a few seconds at most. They make what is missing, on disk, with as many replicas
 * as were asked for or as suit the servers; several members may do so at once. The caller fills in
 * all else, and names it SPATE_<token>_<WHAT>; its subjects begin with spate.<token>.
 */
bool hub_ensure_stream(const struct hub *hub, jsStreamConfig *config, GError **error);
/* The TTL is in nanoseconds. */
kvStore *hub_ensure_bucket(const struct hub *hub, kvConfig *config, GError **error);

/*
 * Must come first whenever a stream is asked for a message or for its subjects: NATS 2.9.10 crashes
 * if another member is still making that stream, which until then shows as empty. For one that has
 * never had a message, this gives NATS_NOT_FOUND and JSNoMessageFoundErr. The answer cannot be
 * kept: NATS may lose a stream at any time, and that is just when members make it at once.
 */
natsStatus hub_check_filled(const struct hub *hub, const char *stream, jsErrCode *code);
/* As js_GetLastMsg(), after that check. */
natsStatus hub_read_last(const struct hub *hub, const char *stream, const char *subject,
                         natsMsg **message, jsErrCode *code);
