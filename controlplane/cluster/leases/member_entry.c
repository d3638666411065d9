#include "controlplane/cluster/leases/member_entry.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/text.h"
#include "controlplane/cluster/leases/leases.h"
#include "controlplane/config/options.h"

enum {
    NAME_MAX_BYTES = 512,
    HEAD_BYTES_MAX = 5 * CODEC_NUMBER_MAX + NAME_MAX_BYTES + 1,
    REPORT_BYTES_MAX = 13 * CODEC_NUMBER_MAX,
    LEASE_MS_MAX = LEASE_SECONDS_MAX * 1000,
};

static void encode_testimony(struct encoder *out, const struct testimony *testimony)
{
    encode_number(out, testimony->asked);
    encode_number(out, testimony->answered);
    encode_number(out, testimony->loss.of_source.gone);
    encode_number(out, testimony->loss.of_source.of);
    encode_number(out, testimony->loss.of_target.gone);
    encode_number(out, testimony->loss.of_target.of);
    encode_number(out, testimony->has_deletes);
}

static void decode_testimony(struct decoder *in, struct testimony *testimony)
{
    testimony->asked = decode_at_most(in, INT64_MAX);
    testimony->answered = decode_at_most(in, INT64_MAX);
    testimony->loss.of_source.gone = decode_number(in);
    testimony->loss.of_source.of = decode_number(in);
    testimony->loss.of_target.gone = decode_number(in);
    testimony->loss.of_target.of = decode_number(in);
    testimony->has_deletes = decode_at_most(in, 1);
}

GBytes *member_entry_encode(const struct member_entry *entry)
{
    size_t size = HEAD_BYTES_MAX + (size_t)entry->reports->len * REPORT_BYTES_MAX;
    struct encoder out = encoder_over(g_malloc(size), size);
    g_autofree char *name = g_strndup(entry->name, NAME_MAX_BYTES);

    encode_number(&out, CLUSTER_FORMAT);
    encode_number(&out, entry->run);
    encode_number(&out, entry->seat);
    encode_number(&out, entry->lease_ms);
    encode_string(&out, name);
    encode_number(&out, entry->reports->len);
    for (guint i = 0; i < entry->reports->len; i++) {
        const struct report *report = &g_array_index(entry->reports, struct report, i);

        encode_number(&out, report->store);
        encode_number(&out, report->digest);
        encode_number(&out, report->sharer.activity);
        encode_number(&out, report->sharer.keys);
        encode_number(&out, report->sharer.work);
        encode_number(&out, report->reach);
        encode_testimony(&out, &report->testimony);
    }
    return g_bytes_new_take(out.start, encoded_length(&out));
}

static void decode_report(struct decoder *in, GArray *reports)
{
    struct report report = {.store = decode_number(in)};

    report.digest = decode_number(in);
    report.sharer.activity = (enum activity)decode_at_most(in, ACTIVITY_SWAMPED);
    report.sharer.keys = decode_number(in);
    report.sharer.work = decode_number(in);
    report.reach = (unsigned)decode_at_most(in, UINT_MAX);
    decode_testimony(in, &report.testimony);
    g_array_append_val(reports, report);
}

struct member_entry member_entry_decode(GBytes *value, uint64_t revision)
{
    struct decoder in = decoder_over(g_bytes_get_data(value, NULL), g_bytes_get_size(value));
    struct member_entry entry = {.reports = g_array_new(false, false, sizeof(struct report))};

    if (decode_number(&in) != CLUSTER_FORMAT)
        in.failed = true;
    entry.run = decode_number(&in);
    entry.seat = decode_at_most(&in, revision);
    entry.lease_ms = decode_at_most(&in, LEASE_MS_MAX);

    const char *name = decode_string(&in, NAME_MAX_BYTES);

    for (uint64_t left = decode_at_most(&in, CONFIG_STORES_MAX); left > 0 && !in.failed; left--)
        decode_report(&in, entry.reports);
    if (in.failed) {
        /* Its member may be at work, under the longest lease that there is. */
        g_array_set_size(entry.reports, 0);
        return (struct member_entry){.lease_ms = LEASE_MS_MAX, .reports = entry.reports};
    }
    entry.name = text_printable(name);
    if (!entry.seat)
        entry.seat = revision;
    return entry;
}

void member_entry_clear(struct member_entry *entry)
{
    g_free(entry->name);
    if (entry->reports)
        g_array_unref(entry->reports);
    *entry = (struct member_entry){0};
}
