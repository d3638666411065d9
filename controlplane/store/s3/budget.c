#include "controlplane/store/s3/budget.h"

#include "controlplane/store/store.h"

enum {
    DEFAULT_LIMIT = 128 << 20,
    SHARE_OF_FREE = 4,
};

static struct {
    GMutex lock;
    GCond changed;
    atomic_size_t limit;
    size_t held;
} site = {.limit = DEFAULT_LIMIT};

void store_set_memory(size_t bytes)
{
    g_mutex_lock(&site.lock);
    site.limit = bytes;
    g_cond_broadcast(&site.changed);
    g_mutex_unlock(&site.lock);
}

size_t budget_limit(void)
{
    return site.limit;
}

static bool has_room(const struct budget_account *account, size_t bytes)
{
    return site.held + bytes <= site.limit &&
           (account->held + bytes) / SHARE_OF_FREE <= site.limit - site.held - bytes;
}

static void charge(struct budget_account *account, size_t bytes)
{
    account->held += bytes;
    site.held += bytes;
}

bool budget_try(struct budget_account *account, size_t bytes)
{
    g_mutex_lock(&site.lock);
    bool fits = has_room(account, bytes);
    if (fits)
        charge(account, bytes);
    g_mutex_unlock(&site.lock);
    return fits;
}

void budget_force(struct budget_account *account, size_t bytes)
{
    g_mutex_lock(&site.lock);
    charge(account, bytes);
    g_mutex_unlock(&site.lock);
}

void budget_take(struct budget_account *account, size_t bytes)
{
    g_mutex_lock(&site.lock);
    while (account->draining > 0 && !has_room(account, bytes))
        g_cond_wait(&site.changed, &site.lock);
    charge(account, bytes);
    g_mutex_unlock(&site.lock);
}

static void give_back(struct budget_account *account, size_t bytes, size_t draining)
{
    g_mutex_lock(&site.lock);
    g_assert(account->held >= bytes && account->draining >= draining);
    account->held -= bytes;
    account->draining -= draining;
    site.held -= bytes;
    g_cond_broadcast(&site.changed);
    g_mutex_unlock(&site.lock);
}

void budget_give(struct budget_account *account, size_t bytes)
{
    give_back(account, bytes, 0);
}

void budget_drain(struct budget_account *account, size_t bytes)
{
    g_mutex_lock(&site.lock);
    account->draining += bytes;
    g_mutex_unlock(&site.lock);
}

void budget_drained(struct budget_account *account, size_t bytes)
{
    give_back(account, bytes, bytes);
}
