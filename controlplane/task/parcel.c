#include "controlplane/task/parcel.h"

#include "controlplane/feed/details.h"
#include "controlplane/steward/hashing.h"
#include "controlplane/store/content_sum.h"
#include "controlplane/store/forms.h"
#include "controlplane/task/patcher.h"
#include "controlplane/task/target.h"

#include <errno.h>

/* The table of a piece with one run, and the trailer. */
enum {
    DENSE_PIECE_OVERHEAD = 6 * CODEC_NUMBER_MAX + MESSAGE_TRAILER
};

enum {
    UPCOMING_FILES_MAX = 64,
    UPCOMING_BYTES_MAX = 128 << 20,
};

/* Only one of a file's names brings its content. */
bool parcel_pushes(const struct record *record)
{
    return record->item.type == ITEM_FILE && record->item.fingerprint.size <= PUSH_MAX &&
           (record->link.group == 0 || (record->flags & RECORD_FIRST_NAME)) &&
           !(record->flags & RECORD_MOVED_ALIKE);
}

static size_t table_entry_size(const char *key, const struct move *move)
{
    return OFFER_ENCODED_MAX + strlen(key) + (move->from ? strlen(move->from) : 0);
}

/* A link's target always comes, also where an object holds it. */
static bool is_link(const struct steward *steward, const char *key, const struct item *item)
{
    return steward->store->is_flat ? form_of_object(key) == FORM_LINK && item_bytes(item) <= KEY_MAX
                                   : item->type == ITEM_SYMLINK;
}

size_t parcel_offer_size(const struct flight *flight, bool push)
{
    const struct record *record = &flight->record;
    bool has_content = is_link(flight->lane->steward, flight->key, &record->item) ||
                       (push && !flight->is_withheld && parcel_pushes(record));

    return table_entry_size(flight->key, &flight->move) +
           (has_content ? record->item.fingerprint.size : 0);
}

static struct parcel *parcel_new(const struct flight *first, size_t count, uint64_t offset)
{
    struct parcel *parcel = g_malloc0(sizeof(*parcel) + count * sizeof(parcel->entries[0]));
    const GList *link = &first->in_stage;

    parcel->address = (struct parcel_address){first->record.number, offset};
    parcel->steward = first->lane->steward;
    parcel->references = 1;
    parcel->in_share.data = parcel;
    parcel->entry_count = count;
    for (size_t i = 0; i < count; i++, link = link->next) {
        const struct flight *flight = link->data;

        parcel->entries[i].key = g_strdup(flight->key);
        parcel->entries[i].record = flight->record;
        parcel->entries[i].is_final = flight->is_final;
        parcel->entries[i].is_withheld = flight->is_withheld;
        parcel->entries[i].move = flight->move;
        parcel->entries[i].move.from = g_strdup(flight->move.from);
    }
    return parcel;
}

struct parcel *parcel_of_offers(const struct flight *first, size_t count, enum push push)
{
    struct parcel *parcel = parcel_new(first, count, PARCEL_OF_OFFERS);

    parcel->push = push;
    if (push == PUSH_SUM)
        parcel->key = hashing_draw_key();
    parcel->cost = CHUNK_CAPACITY;
    return parcel;
}

/* What a piece from `offset` on can hold, and the size of its message. */
static size_t piece_room(const struct parcel *parcel, uint64_t offset)
{
    return MIN(CHUNK_PAYLOAD, parcel->entries[0].record.item.fingerprint.size - offset);
}

static size_t piece_message_size(const struct parcel *parcel, size_t room)
{
    return parcel->sparse ? CHUNK_CAPACITY : room + DENSE_PIECE_OVERHEAD;
}

static void clear_upcoming(void *reading)
{
    g_free((char *)((struct store_reading *)reading)->key);
}

/* A lane's window is too short to hide the way to a distant server from one file to the next. */
static GArray *list_upcoming(const struct flight *flight)
{
    GArray *upcoming = g_array_new(false, false, sizeof(struct store_reading));
    uint64_t bytes = item_bytes(&flight->record.item) - flight->unread;

    g_array_set_clear_func(upcoming, clear_upcoming);
    for (const GList *link = flight->in_stage.next;
         link && upcoming->len < UPCOMING_FILES_MAX && bytes < UPCOMING_BYTES_MAX;
         link = link->next) {
        const struct flight *next = link->data;

        if (next->unread > 0)
            break;

        struct store_reading reading = {g_strdup(next->key),
                                        .fingerprint = next->record.item.fingerprint};

        g_array_append_val(upcoming, reading);
        bytes += reading.fingerprint.size;
    }
    return upcoming;
}

struct parcel *parcel_of_content(const struct flight *flight, size_t pieces)
{
    struct parcel *parcel = parcel_new(flight, 1, flight->unread);
    uint64_t size = flight->record.item.fingerprint.size;

    parcel->sparse = flight->sparse;
    parcel->planned_end = flight->unread;
    if (parcel->steward->store->is_flat && pieces > 0)
        parcel->upcoming = list_upcoming(flight);
    for (; pieces > 0 && parcel->planned_end < size; pieces--) {
        size_t room = piece_room(parcel, parcel->planned_end);

        parcel->cost += chunk_cost(piece_message_size(parcel, room));
        parcel->planned_end += room;
    }
    return parcel;
}

static struct chunk *take_chunk(const struct parcel *parcel, size_t size)
{
    return chunk_take(dataplane_send_pool(parcel->steward->host.dataplane), size);
}

static bool may_grow(const struct record *record)
{
    return record->flags & RECORD_GROWING;
}

int parcel_read(struct parcel *parcel, struct store_piece *pieces, size_t count)
{
    const struct parcel_entry *file = &parcel->entries[0];
    struct store *store = parcel->steward->store;
    struct store_reading reading = {file->key, file->record.item.fingerprint, parcel->sparse,
                                    .may_grow = may_grow(&file->record) && !parcel->sparse};

    if (parcel->upcoming) {
        reading.upcoming = (const struct store_reading *)parcel->upcoming->data;
        reading.upcoming_count = parcel->upcoming->len;
    }

    int read = store->calls->read(store, &reading, pieces, count);

    parcel->grew |= reading.grew;
    return read == 0 ? -ESTALE : read;
}

static void read_content(struct job *job)
{
    struct parcel *parcel = CONTAINER_OF(job, struct parcel, job);
    struct store_piece pieces[PARCEL_PIECES_MAX];
    size_t sizes[PARCEL_PIECES_MAX] = {0};
    size_t count = 0;

    for (uint64_t at = parcel->address.offset; at < parcel->planned_end; count++) {
        pieces[count].offset = at;
        pieces[count].length = piece_room(parcel, at);
        sizes[count] = piece_message_size(parcel, pieces[count].length);
        parcel->chunks[count] = take_chunk(parcel, sizes[count]);
        pieces[count].data = parcel->chunks[count]->data;
        at += pieces[count].length;
    }

    int read = parcel_read(parcel, pieces, count);

    if (read < 0)
        parcel->error = read;
    parcel->chunk_count = read > 0 ? MIN((size_t)read, count) : 0;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        struct encoder table = message_table(parcel->chunks[i], sizes[i], pieces[i].length);

        piece_encode(&table, parcel->address.number, &pieces[i]);
        parcel->sum =
            content_sum_join(parcel->sum, message_finish(parcel->chunks[i], MESSAGE_PIECE, &table),
                             pieces[i].length);
        parcel->read_bytes += pieces[i].length;
        parcel->end = pieces[i].end;
    }
}

int parcel_sum_file(struct steward *steward, const struct parcel_entry *file,
                    const atomic_bool *cancelled, uint64_t *sum)
{
    struct parcel *parcel = g_malloc0(sizeof(*parcel) + sizeof(*file));

    parcel->steward = steward;
    parcel->entries[0] = *file;
    while (parcel->end < item_bytes(&file->record.item) && !parcel->error && !*cancelled) {
        parcel->address = (struct parcel_address){file->record.number, parcel->end};
        parcel->planned_end = parcel->end + piece_room(parcel, parcel->end);
        read_content(&parcel->job);
        g_clear_pointer(&parcel->chunks[0], chunk_unref);
    }
    int error = parcel->error;

    *sum = parcel->sum;
    g_free(parcel);
    return error;
}

/* A directory's fingerprint does not show that its attributes are still those of its version. */
static int keep_to_appearance(const struct steward *steward, const struct appearance *known,
                              struct offer *offer)
{
    if (known->sum == 0)
        return 0;
    offer->attributes.modified = known->modified;
    return appearance_of(&offer->attributes, offer->xattrs, steward->privileged).sum == known->sum
               ? 0
               : -ESTALE;
}

static void add_offer(struct parcel *parcel, struct parcel_entry *entry,
                      const struct store_description *description, const struct proof *sum,
                      struct encoder *table)
{
    struct offer offer = {
        .number = entry->record.number,
        .key = entry->key,
        .pedigree = entry->record.pedigree,
        .attributes = description->attributes,
        .link = entry->record.link,
        .move = entry->move,
        .xattrs = description->xattrs,
        .content = description->content,
        .has_content = description->has_content,
        .dropped = entry->record.dropped,
        .minted_so = entry->record.flags & RECORD_OWN,
        .vacated = entry->record.flags & RECORD_VACATED,
        .is_final = entry->is_final,
        .may_grow = may_grow(&entry->record) && !description->attributes.sparse,
        .has_bare_parents = entry->record.flags & RECORD_BARE_PARENTS,
    };

    entry->error = description->error;
    if (!entry->error && offer.attributes.type == ITEM_DIRECTORY)
        entry->error = keep_to_appearance(parcel->steward, &entry->record.appearance, &offer);
    if (record_is_left_dressed(&entry->record)) {
        offer.is_left_over = !entry->error;
        offer.attributes.type = ITEM_ABSENT;
        offer.attributes.size = 0;
        entry->error = 0;
    }
    if (entry->error)
        return;
    offer.has_sum = sum != NULL;
    if (sum) {
        offer.sum = (struct keyed_proof){parcel->key, *sum};
        offer.has_content = false;
    }
    entry->weight = offer_weight(&offer);
    entry->sparse = offer.attributes.sparse;
    entry->details = description->details;
    if (description->has_content && offer.attributes.type == ITEM_FILE)
        parcel->read_bytes += offer.content.length;
    offer_encode(table, parcel->chunks[0]->data, &offer);
    parcel->chunk_count = 1;
}

static bool needs_no_look(const struct parcel_entry *entry)
{
    return entry->record.item.type == ITEM_ABSENT && !record_is_left_dressed(&entry->record);
}

static bool needs_content(const struct parcel *parcel, const struct parcel_entry *entry)
{
    return parcel->push && !entry->is_withheld && parcel_pushes(&entry->record);
}

/* Tombstones need no look at the store. Returns how many entries are described. */
static size_t describe_entries(struct parcel *parcel, struct store_description *descriptions,
                               size_t *length)
{
    struct store *store = parcel->steward->store;
    size_t count = 0;

    for (size_t i = 0; i < parcel->entry_count; i++) {
        const struct parcel_entry *entry = &parcel->entries[i];

        *length -= table_entry_size(entry->key, &entry->move);
        if (!needs_no_look(entry)) {
            descriptions[count++] = (struct store_description){
                .key = entry->key,
                .expected = entry->record.item,
                .want_content = needs_content(parcel, entry),
                .may_grow = may_grow(&entry->record),
            };
            if (record_is_left_dressed(&entry->record))
                descriptions[count - 1].expected.type = ITEM_DIRECTORY;
        }
    }
    if (count == 0) {
        *length = 0;
        return 0;
    }
    return store->calls->describe(store, descriptions, count, parcel->chunks[0]->data, length);
}

static bool is_summed(const struct parcel *parcel, const struct store_description *description)
{
    return parcel->push == PUSH_SUM && description->attributes.type == ITEM_FILE &&
           description->content.length > 0 &&
           !is_link(parcel->steward, description->key, &description->expected);
}

static void pack(struct bytes *bytes, uint8_t **end)
{
    if (bytes->length > 0)
        bytes->data = memmove(*end, bytes->data, bytes->length);
    *end += bytes->length;
}

/* Takes the files' content out of the payload again, and gives its new length. */
static size_t sum_contents(const struct parcel *parcel, struct store_description *descriptions,
                           size_t count, struct proof *sums)
{
    uint8_t *end = parcel->chunks[0]->data;

    for (size_t i = 0; i < count; i++) {
        pack(&descriptions[i].xattrs, &end);
        if (is_summed(parcel, &descriptions[i]))
            *sums++ = proof_of(&parcel->key, descriptions[i].content);
        else
            pack(&descriptions[i].content, &end);
    }
    return (size_t)(end - parcel->chunks[0]->data);
}

static void describe_offers(struct job *job)
{
    struct parcel *parcel = CONTAINER_OF(job, struct parcel, job);
    struct store_description *descriptions = g_new(struct store_description, parcel->entry_count);
    struct chunk *chunk = parcel->chunks[0] = take_chunk(parcel, CHUNK_CAPACITY);
    size_t length = CHUNK_CAPACITY - MESSAGE_TRAILER;
    size_t described = describe_entries(parcel, descriptions, &length);
    struct proof sums[PARCEL_OFFERS_MAX];
    const struct proof *sum = sums;

    if (parcel->push == PUSH_SUM)
        length = sum_contents(parcel, descriptions, described, sums);
    struct encoder table = message_table(chunk, CHUNK_CAPACITY, length);

    for (size_t used = 0; parcel->described < parcel->entry_count; parcel->described++) {
        struct parcel_entry *entry = &parcel->entries[parcel->described];

        if (needs_no_look(entry)) {
            add_offer(parcel, entry, &(struct store_description){0}, NULL, &table);
            continue;
        }
        if (used == described)
            break;
        const struct store_description *description = &descriptions[used++];
        add_offer(parcel, entry, description, is_summed(parcel, description) ? sum++ : NULL,
                  &table);
    }
    g_free(descriptions);
    message_finish(chunk, MESSAGE_OFFERS, &table);
    parcel->chunks[0] = chunk_fit(chunk);
}

static void filled(struct job *job)
{
    struct parcel *parcel = CONTAINER_OF(job, struct parcel, job);

    parcel->ready = true;
    parcel->steward->read_bytes += parcel->read_bytes;
    for (size_t i = 0; i < parcel->described; i++) {
        const struct parcel_entry *entry = &parcel->entries[i];

        if (entry->details != 0 && parcel->steward->mints)
            details_note_offered(parcel->steward, entry->key, entry->record.number, entry->details);
    }
    outflow_wake(parcel->steward->outflow);
    parcel_unref(parcel);
}

void parcel_fill(struct parcel *parcel, struct workers *workers)
{
    void (*fill)(struct job * job) = parcel->patcher ? patcher_fill : read_content;

    if (parcel->address.offset == PARCEL_OF_OFFERS)
        fill = describe_offers;
    workers_submit(workers, &parcel_ref(parcel)->job, fill, filled);
}

struct parcel *parcel_ref(struct parcel *parcel)
{
    parcel->references++;
    return parcel;
}

void parcel_unref(struct parcel *parcel)
{
    if (--parcel->references > 0)
        return;
    packing_free(parcel->packing);
    for (size_t i = 0; i < PARCEL_PIECES_MAX; i++)
        chunk_unref(parcel->chunks[i]);
    patcher_unref(parcel->patcher);
    g_clear_pointer(&parcel->upcoming, g_array_unref);
    for (size_t i = 0; i < parcel->entry_count; i++) {
        g_free(parcel->entries[i].key);
        g_free((char *)parcel->entries[i].move.from);
    }
    g_free(parcel);
}
