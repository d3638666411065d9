/* Peers with host names. This program answers for the names itself, and asks no name server. */
#include "tests/unit/peer/sites.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdatomic.h>

static GMutex slow_name_server;
static atomic_uint slow_questions;

static int numeric(const char *host, const char *port, const struct addrinfo *hints,
                   struct addrinfo **found)
{
    typeof(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo only_numbers = *hints;

    only_numbers.ai_flags |= AI_NUMERICHOST;
    return real(host, port, &only_numbers, found);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    if (hints->ai_flags & AI_NUMERICHOST)
        return numeric(host, port, hints, found);
    if (strcmp(host, "three.test") == 0) {
        for (const char *const *each = (const char *[]){"127.0.0.2", "::1", "127.0.0.1", NULL};
             *each; each++, found = &(*found)->ai_next)
            if (numeric(*each, port, hints, found) != 0)
                return EAI_FAIL;
        return 0;
    }
    if (strcmp(host, "slow.test") == 0) {
        slow_questions++;
        g_mutex_lock(&slow_name_server);
        g_mutex_unlock(&slow_name_server);
        return EAI_AGAIN;
    }
    return numeric(host, port, hints, found);
}

static void every_address_is_tried_and_the_best_reason_is_given(void **state)
{
    struct peer_site *berlin = peer_site_at("::", sites_key());
    struct peer_site *tokyo = peer_site_at("::1", sites_key());

    (void)state;
    peer_site_trust(berlin, tokyo, "three.test");
    sites_wait_for_reason(berlin, "unknown key: the site at [::1]:");
    peer_site_trust(tokyo, berlin, NULL);
    sites_wait_for_link(berlin, tokyo);
}

static void only_addresses_that_datagrams_can_reach_are_tried(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    peer_site_trust(tokyo, berlin, NULL);
    peer_site_trust(berlin, tokyo, "[::1]");
    sites_wait_for_reason(berlin, "not of the same IP version");
    peer_site_trust(berlin, tokyo, "three.test");
    sites_wait_for_link(berlin, tokyo);
}

static void a_name_that_is_not_found_is_named(void **state)
{
    struct peer_site *berlin = peer_site_new();

    (void)state;
    peer_site_trust_key(berlin, "other", sites_key(), "missing.test", 7440);
    sites_wait_for_reason(berlin, "name not found: missing.test");
}

static void a_slow_name_server_holds_nothing_up(void **state)
{
    struct peer_site *berlin = peer_site_new(), *tokyo = peer_site_new();

    (void)state;
    g_mutex_lock(&slow_name_server);
    peer_site_trust(berlin, tokyo, "slow.test");
    while (slow_questions == 0)
        sites_wait();
    peer_site_trust(tokyo, berlin, "127.0.0.1");
    sites_wait_for_link(berlin, tokyo);
    g_mutex_unlock(&slow_name_server);
    peer_site_stop(tokyo);
    sites_wait_for_reason(berlin, "cannot look up the name in slow.test");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sites_test(every_address_is_tried_and_the_best_reason_is_given),
        sites_test(only_addresses_that_datagrams_can_reach_are_tried),
        sites_test(a_name_that_is_not_found_is_named),
        sites_test(a_slow_name_server_holds_nothing_up),
    };

    return cmocka_run_group_tests(tests, sites_set_up, NULL);
}
