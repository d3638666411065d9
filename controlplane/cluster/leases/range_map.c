#include "controlplane/cluster/leases/range_map.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/error.h"
#include "controlplane/cluster/hub.h"

enum {
    HEAD_BYTES_MAX = 6 * CODEC_NUMBER_MAX,
    RANGE_BYTES_MAX = 7 * CODEC_NUMBER_MAX + 1, /* without its bound */
};

static void clear_range(void *range)
{
    key_range_clear(&((struct range *)range)->lease.keys);
}

static struct range_map *new_without_ranges(void)
{
    struct range_map *map = g_new0(struct range_map, 1);

    map->ranges = g_array_new(false, false, sizeof(struct range));
    g_array_set_clear_func(map->ranges, clear_range);
    return map;
}

struct range_map *range_map_new(uint64_t seeded_at)
{
    struct range_map *map = new_without_ranges();
    struct range all = {.id = ++map->last_id, .lease.keys.low = g_strdup("")};

    map->seeded_at = seeded_at;
    g_array_append_val(map->ranges, all);
    return map;
}

struct range_map *range_map_copy(const struct range_map *map)
{
    struct range_map *copy = new_without_ranges();

    *copy = (struct range_map){copy->ranges, map->seeded_at, map->last_id, map->last_epoch,
                               map->holds_deletes};
    for (guint i = 0; i < map->ranges->len; i++) {
        struct range range = *range_map_at(map, i);

        range.lease.keys = key_range_copy(&range.lease.keys);
        g_array_append_val(copy->ranges, range);
    }
    return copy;
}

void range_map_free(struct range_map *map)
{
    if (!map)
        return;
    g_array_unref(map->ranges);
    g_free(map);
}

static size_t most_bytes(const struct range_map *map)
{
    size_t bytes = HEAD_BYTES_MAX;

    for (guint i = 0; i < map->ranges->len; i++)
        bytes += RANGE_BYTES_MAX + strlen(range_map_at(map, i)->lease.keys.low);
    return bytes;
}

/* A range ends where the next begins, so the format cannot express a gap or an overlap. */
GBytes *range_map_encode(const struct range_map *map)
{
    size_t size = most_bytes(map);
    struct encoder out = encoder_over(g_malloc(size), size);

    encode_number(&out, CLUSTER_FORMAT);
    encode_number(&out, map->seeded_at);
    encode_number(&out, map->last_id);
    encode_number(&out, map->last_epoch);
    encode_number(&out, map->ranges->len);
    for (guint i = 0; i < map->ranges->len; i++) {
        const struct range *range = range_map_at(map, i);

        encode_string(&out, range->lease.keys.low);
        encode_number(&out, range->id);
        encode_number(&out, range->lease.epoch);
        encode_number(&out, range->lease.since);
        encode_number(&out, range->holder);
        encode_number(&out, range->seat);
        encode_number(&out, range->heir);
        encode_number(&out, range->in_sync_at);
    }
    encode_number(&out, map->holds_deletes);
    return g_bytes_new_take(out.start, encoded_length(&out));
}

static void decode_range(struct decoder *in, struct range_map *map)
{
    const char *low = decode_string(in, RANGE_BOUND_MAX);
    struct range range = {.lease.keys.low = g_strdup(low)};

    range.id = decode_at_most(in, map->last_id);
    range.lease.epoch = decode_at_most(in, map->last_epoch);
    range.lease.since = decode_at_most(in, range.lease.epoch);
    range.holder = decode_number(in);
    range.seat = decode_number(in);
    range.heir = decode_number(in);
    range.in_sync_at = decode_number(in);
    in->failed |= !g_utf8_validate(low, -1, NULL);
    if (map->ranges->len == 0) {
        in->failed |= low[0] != '\0';
    } else {
        struct key_range *before = &range_map_at(map, map->ranges->len - 1)->lease.keys;

        in->failed |= strcmp(before->low, low) >= 0;
        before->high = g_strdup(low);
    }
    g_array_append_val(map->ranges, range);
}

struct range_map *range_map_decode(GBytes *value, GError **error)
{
    struct decoder in = decoder_over(g_bytes_get_data(value, NULL), g_bytes_get_size(value));
    uint64_t format = decode_number(&in);

    if (format > CLUSTER_FORMAT) {
        error_set(error, "a newer Spate has written it: upgrade this member");
        return NULL;
    }

    struct range_map *map = new_without_ranges();

    map->seeded_at = decode_number(&in);
    map->last_id = decode_at_most(&in, INT64_MAX);
    map->last_epoch = decode_at_most(&in, INT64_MAX);
    for (uint64_t left = decode_at_most(&in, RANGES_MAX); left > 0 && !in.failed; left--)
        decode_range(&in, map);
    map->holds_deletes = decode_at_most(&in, 1);
    if (format == CLUSTER_FORMAT && !in.failed && !decoder_has_more(&in) && map->ranges->len > 0)
        return map;
    range_map_free(map);
    error_set(error, "it is damaged: delete that key, and the source is divided anew");
    return NULL;
}

struct range *range_map_find(const struct range_map *map, uint64_t id)
{
    for (guint i = 0; i < map->ranges->len; i++)
        if (range_map_at(map, i)->id == id)
            return range_map_at(map, i);
    return NULL;
}

void range_map_claim(struct range_map *map, struct range *range, uint64_t member, uint64_t seat,
                     uint64_t epoch)
{
    if (range->holder != member)
        range->lease.since = epoch;
    if (range->heir != member)
        range->in_sync_at = 0;
    range->lease.epoch = map->last_epoch = epoch;
    range->holder = member;
    range->seat = seat;
    range->heir = 0;
}

bool range_map_split(struct range_map *map, guint index, const char *bound)
{
    struct key_range *keys = &range_map_at(map, index)->lease.keys;
    struct range upper = *range_map_at(map, index);

    if (!key_range_has(keys, bound) || g_str_equal(bound, keys->low) ||
        strlen(bound) > RANGE_BOUND_MAX || !g_utf8_validate(bound, -1, NULL))
        return false;
    if (map->ranges->len == RANGES_MAX ||
        most_bytes(map) + RANGE_BYTES_MAX + strlen(bound) > RANGE_MAP_BYTES_MAX)
        return false;
    upper.id = ++map->last_id;
    upper.lease.keys.low = g_strdup(bound);
    keys->high = g_strdup(bound);
    g_array_insert_val(map->ranges, index + 1, upper);
    return true;
}

void range_map_merge(struct range_map *map, guint index, uint64_t epoch)
{
    struct lease *lower = &range_map_at(map, index)->lease;
    struct lease *upper = &range_map_at(map, index + 1)->lease;

    if (lower->since != upper->since || lower->epoch != upper->epoch)
        lower->since = lower->epoch = map->last_epoch = epoch;
    g_free(lower->keys.high);
    lower->keys.high = g_steal_pointer(&upper->keys.high);
    g_array_remove_index(map->ranges, index + 1);
}

uint64_t range_map_digest(const struct range_map *map, uint64_t member)
{
    uint64_t digest = 0;
    uint64_t before = 0;

    for (guint i = 0; i < map->ranges->len; i++) {
        const struct range *range = range_map_at(map, i);
        bool is_held = range->seat && range->holder == member && !range->heir;
        uint64_t state = is_held ? range->lease.epoch : range->heir == member;

        if (state != before)
            digest = (digest + state + g_str_hash(range->lease.keys.low)) * 0x9e3779b97f4a7c15;
        before = state;
    }
    return digest;
}
