#include "controlplane/store/dir/gate.h"

#include <string.h>

struct shared_gate {
    struct gate gate;
    char *identity;
    unsigned users;
};

static GMutex lock;
static GSList *gates;

static struct shared_gate *add(const char *identity)
{
    struct shared_gate *shared = g_new0(struct shared_gate, 1);
    shared->gate.landing = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    g_mutex_init(&shared->gate.appending);
    shared->identity = g_strdup(identity);
    gates = g_slist_prepend(gates, shared);
    return shared;
}

static int compare_identity(const void *shared, const void *identity)
{
    return strcmp(((const struct shared_gate *)shared)->identity, identity);
}

struct gate *gate_attach(const char *identity)
{
    g_mutex_lock(&lock);
    const GSList *found = g_slist_find_custom(gates, identity, compare_identity);
    struct shared_gate *shared = found ? found->data : add(identity);
    shared->users++;
    g_mutex_unlock(&lock);
    return &shared->gate;
}

void gate_detach(struct gate *gate)
{
    struct shared_gate *shared = (struct shared_gate *)gate;
    g_mutex_lock(&lock);
    if (--shared->users == 0) {
        gates = g_slist_remove(gates, shared);
        pthread_rwlock_destroy(&gate->landing);
        g_mutex_clear(&gate->appending);
        g_free(shared->identity);
        g_free(shared);
    }
    g_mutex_unlock(&lock);
}
