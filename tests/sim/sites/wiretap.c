#include "tests/sim/sites/wiretap.h"

enum {
    OFFERS_REMEMBERED = 256
};

struct tap {
    const char *lane;
    struct {
        uint8_t slot;
        bool is_queried;
    } offers[OFFERS_REMEMBERED];
};

const char *type_text(enum item_type type)
{
    static const char *const names[ITEM_TYPES] = {"tombstone", "file", "directory", "symlink"};

    return names[type];
}

const char *version_text(const struct version *version)
{
    static char texts[4][32];
    static unsigned turn;
    char *text = texts[turn++ % G_N_ELEMENTS(texts)];

    if (!version_exists(version))
        return "none";
    if (world.tracing)
        g_snprintf(text, sizeof(texts[0]), "%.6f@%04x",
                   (double)((int64_t)version->stamp - SITES_EPOCH * 1000) / 1e9,
                   (uint16_t)version->origin.random);
    return text;
}

struct tap *wiretap_new(enum stream_priority priority)
{
    struct tap *tap = world_allocate(sizeof(*tap));

    tap->lane = priority == STREAM_LIVE ? "live" : "history";
    return tap;
}

static void read_offer(struct tap *tap, const char *way, const struct offer *offer)
{
    const struct pedigree *pedigree = &offer->pedigree;

    tap->offers[offer->number % OFFERS_REMEMBERED].slot = slot_of(offer->key);
    tap->offers[offer->number % OFFERS_REMEMBERED].is_queried = false;
    trace(way, "offer /%s: %s %o, %s after %s%s%s%s (%s %" G_GUINT64_FORMAT ")", offer->key,
          type_text(offer->attributes.type), offer->attributes.mode,
          version_text(&pedigree->version), version_text(&pedigree->parent),
          pedigree->solo ? ", solo" : "", offer->is_final ? ", final" : "",
          offer->link.group ? ", linked" : "", tap->lane, offer->number);
    if (offer->move.from)
        trace(way, "      moved from /%s at %s, gone at %s%s", offer->move.from,
              version_text(&offer->move.tombstone.parent),
              version_text(&offer->move.tombstone.version), offer->move.intact ? ", intact" : "");
}

static void read_acknowledgement(const char *way, const char *key, const struct note *note)
{
    static const char *const names[OUTCOMES] = {
        "landed",    "adopted",  "duplicate", "newer", "newer and different",
        "withdrawn", "failed: ", "not empty"};

    if (note->outcome <= OUTCOME_NOT_EMPTY)
        world.tallies[TALLY_LANDED + note->outcome]++;
    trace(way, "answer /%s: %s%s", key, names[note->outcome] ? names[note->outcome] : "other",
          note->outcome == OUTCOME_FAILED ? store_strerror(note->error) : "");
}

static void read_note(struct tap *tap, const char *way, const struct note *note)
{
    const char *key = slot_key(tap->offers[note->number % OFFERS_REMEMBERED].slot);
    bool *is_queried = &tap->offers[note->number % OFFERS_REMEMBERED].is_queried;

    switch (note->kind) {
    case NOTE_ACKNOWLEDGE:
        read_acknowledgement(way, key, note);
        break;
    case NOTE_QUERY:
        *is_queried = true;
        trace(way, "query /%s", key);
        break;
    case NOTE_LINEAGE:
        *is_queried = false;
        world.tallies[TALLY_QUERY_LINEAGE]++;
        for (size_t i = 0; i < note->lineage->count; i++)
            trace(way, "lineage /%s: %s", key, version_text(&note->lineage->marks[i]));
        break;
    case NOTE_WITHDRAW:
        world.tallies[TALLY_QUERY_OVERWRITTEN] += *is_queried;
        trace(way, "withdraw /%s", key);
        break;
    case NOTE_WANT_DIGEST:
    case NOTE_WANT_CONTENT:
        world.tallies[note->kind == NOTE_WANT_DIGEST ? TALLY_DIGEST : TALLY_PULL]++;
        trace(way, "want the %s of /%s", note->kind == NOTE_WANT_DIGEST ? "digest" : "content",
              key);
        if (note->kind == NOTE_WANT_CONTENT && note->held.offset > 0)
            trace(way, "      from byte %" G_GUINT64_FORMAT " on", note->held.offset);
        break;
    case NOTE_WANT_SUMS:
        world.tallies[TALLY_SUMS]++;
        trace(way, "want the sums of /%s", key);
        break;
    case NOTE_WANT_AGAIN:
        world.tallies[TALLY_REWOUND]++;
        trace(way, "want /%s again from byte %" G_GUINT64_FORMAT " on", key, note->held.offset);
        break;
    case NOTE_WELCOME:
        for (size_t i = 0; i < note->positions->count; i++)
            trace(way, "welcome (%s): %" G_GUINT64_FORMAT "@%04x", tap->lane,
                  note->positions->list[i].number,
                  (uint16_t)note->positions->list[i].origin.random);
        break;
    default:
        break;
    }
}

void wiretap_message(struct tap *tap, int from, int to, const struct chunk *chunk)
{
    const char way[] = {sites.at[from].name[0], '>', sites.at[to].name[0], '\0'};
    struct message message;
    union note_storage storage;
    struct offer offer;
    struct note note;

    /* With the CRC in their trailers, all messages of one length would have the same digest. */
    world_absorb(chunk->data, chunk->length - MESSAGE_TRAILER);
    if (!message_open(chunk, &message))
        return;
    world.tallies[TALLY_PATCH] += message.kind == MESSAGE_PATCH;
    while (message.kind == MESSAGE_OFFERS && decoder_has_more(&message.table) &&
           offer_decode(&message, &offer))
        read_offer(tap, way, &offer);
    while (message.kind == MESSAGE_NOTES && decoder_has_more(&message.table) &&
           note_decode(&message.table, &note, &storage))
        read_note(tap, way, &note);
}

static bool trace_record(void *site, const char *key, const struct record *record)
{
    trace(((const struct site *)site)->name,
          "logs /%s: %s, %s after %s, flags %x (%" G_GUINT64_FORMAT ")", key,
          type_text(record->item.type), version_text(&record->pedigree.version),
          version_text(&record->pedigree.parent), record->flags, record->number);
    return true;
}

void wiretap_oplog(const struct site *site, struct catalog *catalog, uint64_t number)
{
    if (world.tracing)
        catalog_visit_oplog(catalog, number, trace_record, (void *)site);
}
