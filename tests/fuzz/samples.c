#include "tests/fuzz/samples.h"

#include "controlplane/config/draft.h"

#define SITE_AND_PEERS                                                                     \
    "{\"site\":\"berlin\",\"peers\":[{\"name\":\"tokyo\",\"key\":\"" SAMPLE_PEER_KEY "\"," \
    "\"address\":\"[::1]:7440\",\"limit\":\"Mon-Fri 08:00-18:00=200Mbit\"}],"

const char SAMPLE_BUCKETS[] = SITE_AND_PEERS
    "\"stores\":[{\"name\":\"a\",\"location\":\"s3://bucket/folder\",\"region\":\"eu-west-1\","
    "\"endpoint\":\"http://127.0.0.1:9000\",\"feed\":\"nats://127.0.0.1/events\"}],"
    "\"tasks\":[{\"name\":\"dr\",\"source\":\"a\",\"targets\":[\"tokyo:a\"],\"prefix\":\"x\"}]}";

const char SAMPLE_DIRECTORIES[] = SITE_AND_PEERS
    "\"stores\":[{\"name\":\"a\",\"location\":\"/a\",\"feed\":\"inotify\",\"scan_seconds\":60},"
    "{\"name\":\"b\",\"location\":\"/b\",\"accept\":[\"berlin\"],\"keep_seconds\":7200},"
    "{\"name\":\"v\",\"location\":\"volume:/v\",\"size\":1048576}],"
    "\"tasks\":[{\"name\":\"dr\",\"source\":\"a\",\"targets\":[\"b\"],\"exclude\":[\"*.tmp\"],"
    "\"workers\":4,\"only\":\"live\",\"compress\":\"on\",\"deletes\":true},"
    "{\"name\":\"disk\",\"source\":\"v\",\"targets\":[\"tokyo:v\"],\"min_copies\":2}]}";

struct config *sample_config(const char *parameters)
{
    json_auto_t *file = json_loads(parameters, 0, NULL);
    g_autoptr(owned_config) empty = config_new("berlin");

    g_random_set_seed(1);

    struct config *config = draft_read(file, empty, NULL);

    for (guint i = 0; i < config->stores->len; i++) {
        struct store_config *store = config->stores->pdata[i];

        g_free(store->identity);
        store->identity = g_strdup("sample");
    }
    for (guint i = 0; i < config->tasks->len; i++)
        ((struct task_config *)config->tasks->pdata[i])->started_ns = 1;
    return config;
}
