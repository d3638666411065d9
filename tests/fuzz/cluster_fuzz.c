/* What the members of a cluster read from NATS. */
#include "controlplane/cluster/leases/member_entry.h"
#include "controlplane/cluster/leases/range_map.h"
#include "controlplane/cluster/relay/format.h"
#include "controlplane/config/shared_record.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

static bool read_map(struct bytes input, struct encoder *again)
{
    g_autoptr(GBytes) value = g_bytes_new_static(input.data, input.length);
    GError *error = NULL;
    struct range_map *map = range_map_decode(value, &error);

    fuzz_verdict(map != NULL, &error);
    if (!map)
        return false;
    g_assert(map->ranges->len > 0 && !*range_map_at(map, 0)->lease.keys.low &&
             !range_map_at(map, map->ranges->len - 1)->lease.keys.high);
    fuzz_put_bytes(again, range_map_encode(map));
    range_map_digest(map, 1);
    range_map_free(map);
    return true;
}

static void sow_map(struct encoder *out)
{
    struct range_map *map = range_map_new(4);

    (void)out;
    range_map_claim(map, range_map_at(map, 0), 1, 2, 3);
    range_map_split(map, 0, "m");
    range_map_split(map, 1, "mo");
    fuzz_seed_bytes(range_map_encode(map));
    range_map_free(map);
}

static bool read_member(struct bytes input, struct encoder *again)
{
    g_autoptr(GBytes) value = g_bytes_new_static(input.data, input.length);
    struct member_entry entry = member_entry_decode(value, 7);
    bool is_read = entry.name && *entry.name;

    /* A name that its escapes have made long would be cut. */
    if (is_read && strlen(entry.name) < 500)
        fuzz_put_bytes(again, member_entry_encode(&entry));
    member_entry_clear(&entry);
    return is_read;
}

static void sow_member(struct encoder *out)
{
    g_autoptr(GArray) reports = g_array_new(false, false, sizeof(struct report));

    (void)out;
    g_array_append_vals(reports, &(struct report){1, 2, .reach = 1, .testimony = {3, 2}}, 1);
    fuzz_seed_bytes(member_entry_encode(&(struct member_entry){1, 2, 4000, "one", reports}));
}

static bool read_bulletin(struct bytes input, struct encoder *again)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct bulletin bulletin;

    if (bulletin_decode(input, &bulletin, keys) != RELAY_READ) {
        g_assert(keys->len == 0);
        return false;
    }
    fuzz_put_bytes(again, bulletin_encode(&bulletin, keys, 0, keys->len));
    g_bytes_unref(bulletin.position);
    return true;
}

static void sow_bulletin(struct encoder *out)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    g_autoptr(GBytes) position = g_bytes_new_static("here", 4);

    (void)out;
    g_ptr_array_add(keys, "a/b");
    fuzz_seed_bytes(
        bulletin_encode(&(struct bulletin){BULLETIN_GAP, 1, 2, 3, 4, 5, position}, keys, 0, 1));
}

static bool read_word(struct bytes input, struct encoder *again)
{
    struct relay_word word;

    if (relay_word_decode(input, &word) != RELAY_READ)
        return false;
    fuzz_assert_printable(word.state.reason ? word.state.reason : "");
    /* A long reason is cut, perhaps amid a character that is then escaped. */
    if (!word.state.reason || strlen(word.state.reason) < 1000)
        fuzz_put_bytes(again, relay_word_encode(&word));
    g_free(word.state.reason);
    return true;
}

static void sow_word(struct encoder *out)
{
    (void)out;
    fuzz_seed_bytes(relay_word_encode(&(struct relay_word){1, 2, {.reason = "no server"}}));
}

static bool read_record(struct bytes input, struct encoder *again)
{
    GError *error = NULL;
    bool is_newer;
    g_autoptr(owned_record) record =
        shared_record_parse((const char *)input.data, input.length, "berlin", &is_newer, &error);

    if (record)
        fuzz_put_text(again, g_strdup(record->text));
    return fuzz_verdict(record != NULL, &error);
}

static void sow_record(struct encoder *out)
{
    g_autoptr(owned_config) config = sample_config(SAMPLE_BUCKETS);
    struct shared_record last = {.lineage = 5, .revision = UINT64_C(1) << 52};

    public_key_format(&(struct public_key){{1}}, last.key);

    g_autoptr(owned_record) record = shared_record_follow(&last, config, NULL);

    fuzz_put_text(out, g_strdup(record->text));
    fuzz_seed_encoded(out);
}

const struct fuzz_parser fuzz_parsers[] = {
    {"map", read_map, sow_map},
    {"member", read_member, sow_member},
    {"bulletin", read_bulletin, sow_bulletin},
    {"word", read_word, sow_word},
    {"record", read_record, sow_record},
    {0},
};
