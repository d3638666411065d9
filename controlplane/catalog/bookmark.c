#include "controlplane/catalog/bookmark.h"

/* These numbers are stored. */
enum bookmark_part {
    PART_FEED = 0,
    PART_POSITION = 1,
    PART_SCANS = 2,
};

static void part_row(struct row *row, const struct catalog *catalog, enum bookmark_part part)
{
    row_begin(row, catalog->store, TABLE_FEED);
    row_add_number(row, part);
}

static void read_bytes(void *context, struct decoder *value)
{
    *(GBytes **)context = g_bytes_new(value->at, decoder_left(value));
}

static GBytes *get_part(struct catalog *catalog, enum bookmark_part part)
{
    GBytes *bytes = NULL;
    struct row row;

    part_row(&row, catalog, part);
    catalog_read_row(catalog, &row, read_bytes, &bytes);
    return bytes;
}

static void put_part(struct catalog *catalog, enum bookmark_part part, GBytes *bytes)
{
    size_t length;
    uint8_t *data = (uint8_t *)g_bytes_get_data(bytes, &length);
    struct row row;

    part_row(&row, catalog, part);
    batch_put(catalog->batch, &row, &(struct encoder){data, data + length, data + length});
}

bool bookmark_is_of_feed(struct catalog *catalog, const char *feed)
{
    g_autoptr(GBytes) last = get_part(catalog, PART_FEED);
    g_autoptr(GBytes) name = g_bytes_new(feed, strlen(feed) + 1);

    return last && g_bytes_equal(last, name);
}

void bookmark_change_feed(struct catalog *catalog, const char *feed)
{
    g_autoptr(GBytes) name = g_bytes_new(feed, strlen(feed) + 1);
    struct row row;

    part_row(&row, catalog, PART_POSITION);
    batch_delete(catalog->batch, &row);
    put_part(catalog, PART_FEED, name);
}

GBytes *bookmark_read_position(struct catalog *catalog)
{
    return get_part(catalog, PART_POSITION);
}

void bookmark_put_position(struct catalog *catalog, GBytes *position)
{
    put_part(catalog, PART_POSITION, position);
}

struct scans {
    GArray *unsure;
    uint64_t last;
};

/* No range ends at "", so that stands for the end. */
static void read_scans(void *context, struct decoder *value)
{
    struct scans *scans = context;

    g_array_set_size(scans->unsure, 0);
    scans->last = decode_number(value);
    while (decoder_has_more(value)) {
        char *low = (char *)decode_string(value, ROW_NAME_MAX);
        char *high = (char *)decode_string(value, ROW_NAME_MAX);

        key_ranges_add(scans->unsure, &(struct key_range){low, high[0] ? high : NULL});
    }
}

GArray *bookmark_read_scans(struct catalog *catalog, uint64_t *last_scan)
{
    struct scans scans = {key_ranges_all(), 0};
    struct row row;

    part_row(&row, catalog, PART_SCANS);
    catalog_read_row(catalog, &row, read_scans, &scans);
    *last_scan = scans.last;
    return scans.unsure;
}

void bookmark_put_scans(struct catalog *catalog, const GArray *unsure, uint64_t last_scan)
{
    size_t size = CODEC_NUMBER_MAX + (size_t)unsure->len * 2 * (ROW_NAME_MAX + 1);
    g_autofree uint8_t *buffer = g_malloc(size);
    struct encoder value = encoder_over(buffer, size);
    struct row row;

    encode_number(&value, last_scan);
    for (guint i = 0; i < unsure->len; i++) {
        const struct key_range *range = &g_array_index(unsure, struct key_range, i);

        encode_string(&value, range->low);
        encode_string(&value, range->high ? range->high : "");
    }
    part_row(&row, catalog, PART_SCANS);
    batch_put(catalog->batch, &row, &value);
}
