/* Single values as people write them: units, moments, schedules, filters, addresses and URLs. */
#include "controlplane/base/moment.h"
#include "controlplane/base/schedule.h"
#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/config/address.h"
#include "controlplane/config/config.h"
#include "controlplane/config/mongodb_address.h"
#include "controlplane/config/pattern.h"
#include "controlplane/nats/address.h"
#include "controlplane/store/key.h"
#include "controlplane/task/filter.h"
#include "crypto/site_key.h"
#include "nic/pci_spec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

enum {
    NOW = 1800000000
};

static bool read_size(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    uint64_t bytes, once_more;

    (void)again;
    if (!fuzz_verdict(units_parse_size(text, &bytes, &error), &error))
        return false;
    g_assert_true(units_parse_size(units_exact_size(bytes).text, &once_more, NULL));
    g_assert_cmpuint(once_more, ==, bytes);
    return true;
}

static void sow_size(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("1.5 GiB");
    fuzz_seed_text("500MB");
}

static bool read_time(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    uint64_t microseconds, once_more;

    (void)again;
    if (!fuzz_verdict(units_parse_time(text, &microseconds, &error), &error))
        return false;

    uint64_t seconds = microseconds / G_USEC_PER_SEC;

    g_assert_true(units_parse_time(units_exact_time(seconds).text, &once_more, NULL));
    g_assert_cmpuint(once_more, ==, seconds * G_USEC_PER_SEC);
    return true;
}

static void sow_time(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("2w1.5h30m500ms");
}

static bool read_schedule(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    struct schedule schedule;

    (void)again;
    if (!fuzz_verdict(schedule_parse(text, &schedule, &error), &error))
        return false;
    schedule_rate_at(&schedule, NOW);
    return true;
}

static void sow_schedule(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("Mon-Fri 08:00-18:00=200Mbit, Sat,Sun=none, 1.5 MB/s");
}

static bool read_moment(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    int64_t moment;

    if (!fuzz_verdict(moment_parse(text, NOW, &moment, &error), &error))
        return false;
    fuzz_put_text(again, g_strdup(moment_format(moment).text));
    return true;
}

static void sow_moment(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("2027-01-02T08:00:00+01:00");
    fuzz_seed_text("yesterday 08:00");
    fuzz_seed_text("2h ago");
    fuzz_seed_text("@1700000000");
}

/* Three lines: a key, a pattern to include and one to exclude. */
static bool read_filter(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    g_auto(GStrv) lines = g_strsplit(text, "\n", 3);

    (void)again;
    if (g_strv_length(lines) < 3 || pattern_fault(lines[1]) || pattern_fault(lines[2]))
        return false;

    struct task_config task = {
        .prefix = "", .include = (char *[]){lines[1], NULL}, .exclude = (char *[]){lines[2], NULL}};
    struct filter *filter = filter_new(&task);
    bool passes = filter_passes(filter, lines[0], false);

    /* Else a scan would never come to the key. */
    for (char *slash; passes && key_is_valid(lines[0]) && (slash = strrchr(lines[0], '/'));) {
        *slash = '\0';
        g_assert_true(filter_passes(filter, lines[0], true));
    }
    filter_free(filter);
    return passes;
}

static void sow_filter(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("a/b/c\xc3\xa9.txt\n/a/**/[a-d]*.t?t\n[!x]\\*/");
    fuzz_seed_text("a/b\na/\n*.tmp");
}

static bool read_peer_address(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    char *address = config_peer_address(text, &error);

    if (!fuzz_verdict(address != NULL, &error))
        return false;
    fuzz_put_text(again, address);
    return true;
}

static void sow_peer_address(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("[fd09::1]:7440");
    fuzz_seed_text("tokyo.example.net");
}

static bool read_nats_url(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    bool is_read = false;

    (void)again;
    for (enum nats_use use = NATS_FOR_FEED; use <= NATS_FOR_CLUSTER; use++) {
        GError *error = NULL;
        struct nats_address *address = nats_address_parse(text, use, &error);

        is_read |= fuzz_verdict(address != NULL, &error);
        g_clear_pointer(&address, nats_address_free);
    }
    return is_read;
}

static void sow_nats_url(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("nats://a:4222,[::1]/events?subject=s3.%3E&consumer=c");
    fuzz_seed_text("tls://a?replicas=3");
}

static bool read_mongodb_url(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    GError *error = NULL;
    struct mongodb_address *address = mongodb_address_parse(text, &error);

    (void)again;
    if (!fuzz_verdict(address != NULL, &error))
        return false;
    mongodb_address_free(address);
    return true;
}

static void sow_mongodb_url(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("mongodb://a:27017,b/data.objects?key=value.key&replicaSet=r");
}

/* The real one would bring all the drivers with it, and DPDK. */
int port_fail(struct port_error error, int number, const char *format, ...)
{
    g_strlcpy(error.text, format, error.size);
    return -number;
}

static bool read_pci_spec(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    struct pci_spec spec;
    char error[200];

    (void)again;
    if (pci_spec_parse(text, &spec, (struct port_error){error, sizeof(error)}) != 0)
        return false;
    pci_spec_next_hop(&spec, &spec.gateway);
    return true;
}

static void sow_pci_spec(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("0000:3b:00.0,ip=10.9.0.1/24,gateway=10.9.0.254");
    fuzz_seed_text("0000:3b:00.0,ip=fd09::1/64");
}

static bool read_key_word(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    char word[PUBLIC_KEY_WORD_SIZE];
    struct public_key key;

    (void)again;
    if (public_key_parse(text, &key))
        return false;
    public_key_format(&key, word);
    g_assert_cmpstr(word, ==, text);
    return true;
}

static void sow_key_word(struct encoder *out)
{
    (void)out;
    fuzz_seed_text(SAMPLE_PEER_KEY);
}

static bool read_name(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    g_autofree char *escaped = text_escape(text);
    g_autofree char *unescaped = text_unescape(escaped);

    (void)again;
    g_assert(g_utf8_validate(escaped, -1, NULL) && !strpbrk(escaped, "\n\r\x1b"));
    g_assert_cmpstr(unescaped, ==, text);
    g_free(text_unescape(text));
    return true;
}

static void sow_name(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("a\\x41\\n\n\xff\xe2\x80\x8b");
}

const struct fuzz_parser fuzz_parsers[] = {
    {"size", read_size, sow_size},
    {"time", read_time, sow_time},
    {"schedule", read_schedule, sow_schedule},
    {"moment", read_moment, sow_moment},
    {"filter", read_filter, sow_filter},
    {"peer_address", read_peer_address, sow_peer_address},
    {"nats_url", read_nats_url, sow_nats_url},
    {"mongodb_url", read_mongodb_url, sow_mongodb_url},
    {"pci_spec", read_pci_spec, sow_pci_spec},
    {"key_word", read_key_word, sow_key_word},
    {"name", read_name, sow_name},
    {0},
};
