#include "controlplane/cluster/hub.h"

#include "controlplane/base/error.h"

enum {
    USUAL_REPLICAS = 3
};

static bool fail(const char *name, natsStatus status, jsErrCode code, GError **error)
{
    g_autofree char *why = nats_explain(status, code);
    bool lacks_servers = code == JSClusterNoPeersErr || code == JSInsufficientResourcesErr ||
                         code == JSStreamReplicasNotSupportedErr;

    error_set(error, "cannot set up %s in NATS: %s%s", name, why,
              lacks_servers ? "; bring up more servers or space, or lower replicas= in the URL"
                            : "");
    return error_mark_outage(error);
}

/* Only a lone server gets one replica unasked: a cluster's others may just be away. */
static natsStatus add_stream(const struct hub *hub, jsCtx *jetstream, jsStreamConfig *config,
                             jsErrCode *code)
{
    config->Storage = js_FileStorage;
    config->Replicas = hub->replicas ?: USUAL_REPLICAS;

    natsStatus status = js_AddStream(NULL, jetstream, config, NULL, code);
    if (status != NATS_OK && *code == JSStreamReplicasNotSupportedErr && !hub->replicas) {
        config->Replicas = 1;
        status = js_AddStream(NULL, jetstream, config, NULL, code);
    }
    return *code == JSStreamNameExistErr ? NATS_OK : status;
}

bool hub_ensure_stream(const struct hub *hub, jsStreamConfig *config, GError **error)
{
    jsCtx *jetstream = nats_link_jetstream_if_up(hub->link, error);
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;

    if (!jetstream)
        return false;

    natsStatus status = js_GetStreamInfo(&info, jetstream, config->Name, NULL, &code);
    jsStreamInfo_Destroy(info);
    if (status == NATS_NOT_FOUND) {
        code = 0;
        status = add_stream(hub, jetstream, config, &code);
    }
    return status == NATS_OK || fail(config->Name, status, code, error);
}

/* Made as a stream, since libnats gives no error's code for a bucket. */
static bool ensure_stream_of_bucket(const struct hub *hub, const kvConfig *bucket, GError **error)
{
    const int64_t usual_duplicates = 2 * G_TIME_SPAN_MINUTE * 1000;
    g_autofree char *name = g_strconcat("KV_", bucket->Bucket, NULL);
    g_autofree char *subject = g_strdup_printf("$KV.%s.>", bucket->Bucket);
    jsStreamConfig config;

    jsStreamConfig_Init(&config);
    config.Name = name;
    config.Description = bucket->Description;
    config.Subjects = (const char *[]){subject};
    config.SubjectsLen = 1;
    config.MaxMsgsPerSubject = MAX(bucket->History, 1);
    config.MaxBytes = bucket->MaxBytes ?: -1;
    config.MaxMsgSize = bucket->MaxValueSize ?: -1;
    config.MaxAge = bucket->TTL;
    config.Duplicates = MIN(config.MaxAge ?: usual_duplicates, usual_duplicates);
    config.Discard = js_DiscardNew;
    config.AllowRollup = true;
    config.DenyDelete = true;
    /* Without AllowDirect only the leader answers, so no read is stale. */
    return hub_ensure_stream(hub, &config, error);
}

kvStore *hub_ensure_bucket(const struct hub *hub, kvConfig *config, GError **error)
{
    kvStore *bucket = NULL;

    if (!ensure_stream_of_bucket(hub, config, error))
        return NULL;

    natsStatus status = js_KeyValue(&bucket, nats_link_jetstream(hub->link), config->Bucket);
    if (status != NATS_OK)
        fail(config->Bucket, status, 0, error);
    return bucket;
}

natsStatus hub_check_filled(const struct hub *hub, const char *stream, jsErrCode *code)
{
    g_autoptr(jsStreamInfo) info = NULL;
    natsStatus status = js_GetStreamInfo(&info, nats_link_jetstream(hub->link), stream, NULL, code);

    if (status != NATS_OK || info->State.LastSeq > 0 || !nats_has_leader(info->Cluster))
        return status;
    *code = JSNoMessageFoundErr;
    return NATS_NOT_FOUND;
}

natsStatus hub_read_last(const struct hub *hub, const char *stream, const char *subject,
                         natsMsg **message, jsErrCode *code)
{
    natsStatus status = hub_check_filled(hub, stream, code);

    if (status != NATS_OK)
        return status;
    return js_GetLastMsg(message, nats_link_jetstream(hub->link), stream, subject, NULL, code);
}
