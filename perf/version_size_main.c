/*
 * usage: version_size_main ORIGINS OVERWRITES
 *
 * Creates a key and overwrites it OVERWRITES times, by ORIGINS in turn, with Spate's own minting
 * and encoders. It prints a line of byte counts for each overwrite: the version data in its offer;
 * the same had the key been renamed, without the old name; the whole offer; and the lineage.
 */
#include "controlplane/overwrite/message.h"

#include <err.h>
#include <stdio.h>

static const char USAGE[] = "usage: version_size_main ORIGINS OVERWRITES";
static const char KEY[] = "00000/0000000.bin";

enum {
    MOST = 10 * 1000 * 1000,
    FILE_SIZE = 4096,
};

static size_t pedigree_size(const struct pedigree *pedigree)
{
    uint8_t buffer[OFFER_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof buffer);

    pedigree_encode(&out, pedigree);
    return encoded_length(&out);
}

static size_t offer_size(const struct offer *offer)
{
    uint8_t buffer[OFFER_ENCODED_MAX + 2 * sizeof KEY];
    struct encoder out = encoder_over(buffer, sizeof buffer);

    offer_encode(&out, NULL, offer);
    return encoded_length(&out);
}

static size_t lineage_size(const struct lineage *lineage)
{
    uint8_t buffer[LINEAGE_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof buffer);

    lineage_encode(&out, lineage);
    return encoded_length(&out);
}

static void print_sizes(const struct offer *offer, const struct lineage *lineage)
{
    size_t versions = pedigree_size(&offer->pedigree);
    size_t whole = offer_size(offer);
    struct offer renamed = *offer;

    renamed.move = (struct move){.from = KEY, .tombstone = offer->pedigree, .intact = true};
    printf("%zu %zu %zu %zu\n", versions, versions + offer_size(&renamed) - whole - sizeof KEY,
           whole, lineage_size(lineage));
}

static uint64_t parse(const char *text)
{
    guint64 value;

    if (!g_ascii_string_to_unsigned(text, 10, 1, MOST, &value, NULL))
        errx(2, "%s is not a number from 1 to %d\n%s", text, MOST, USAGE);
    return value;
}

int main(int count, char **arguments)
{
    struct offer offer = {.key = KEY, .attributes = {.type = ITEM_FILE, .size = FILE_SIZE}};
    struct lineage lineage = {0};

    if (count != 3)
        errx(2, "%s", USAGE);
    uint64_t origins = parse(arguments[1]);
    uint64_t overwrites = parse(arguments[2]);
    uint64_t start = g_get_real_time() * 1000;

    for (uint64_t turn = 0; turn <= overwrites; turn++) {
        const struct origin origin = {.opened_ns = start, .random = UINT64_MAX - turn % origins};
        uint64_t now = g_get_real_time() * 1000;

        offer.number++;
        offer.pedigree = version_mint(&offer.pedigree, &origin, now, now);
        lineage_add(&lineage, &offer.pedigree.version);
        if (turn > 0)
            print_sizes(&offer, &lineage);
    }
    return 0;
}
