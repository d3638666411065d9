#include "controlplane/task/patcher.h"

#include "controlplane/delta/match.h"
#include "controlplane/overwrite/patch.h"
#include "controlplane/steward/hashing.h"
#include "controlplane/task/target.h"

enum {
    /* Of a lane's indexes: two of the largest, and room for small files to pass them. */
    INDEX_BUDGET = 20 << 20,
    INDEX_CHARGE_MIN = 256 << 10,
    /* A wrong guess can cost the tail twice, so one is made only where that is short. */
    GUESSED_TAIL_DIVISOR = 64,
    LOOK_BACK_MIN = 16 << 20,
    LOOK_BACK_MAX = INDEX_ENTRIES_MAX / 4 * DELTA_BLOCK,
    LOOK_AHEAD_ENTRIES = INDEX_ENTRIES_MAX / 8, /* that matching waits for */
};

/* Counted. The index and the matcher are a worker's while a parcel is being filled. */
struct patcher {
    struct proof_key key;
    uint64_t base_size;
    bool guesses;

    struct block_index index;
    struct matcher matcher;
    size_t charge;

    struct sums_request request;
    GArray *arrived; /* of struct known_block: not yet in the index */
    uint64_t heard;
    uint64_t next_block;
    bool has_heard_all;
};

static void patcher_clear(void *data)
{
    struct patcher *patcher = data;

    index_clear(&patcher->index);
    g_array_unref(patcher->arrived);
}

void patcher_unref(struct patcher *patcher)
{
    if (patcher)
        g_rc_box_release_full(patcher, patcher_clear);
}

void patcher_stop(struct flight *flight)
{
    if (flight->patcher)
        flight->lane->flights.index_bytes -= flight->patcher->charge;
    g_clear_pointer(&flight->patcher, patcher_unref);
}

/* A file that was appended to or cut needs no sums. One of the same size is known to differ. */
static bool is_worth_a_guess(const struct flight *flight)
{
    uint64_t size = item_bytes(&flight->record.item);

    return !flight->base.is_unlike && size != flight->base.size &&
           size - size / GUESSED_TAIL_DIVISOR <= flight->base.size;
}

/* In the middle of a file. What it has grown by may have been inserted before that. */
static uint64_t first_useful_block(const struct flight *flight)
{
    uint64_t size = item_bytes(&flight->record.item);
    uint64_t back = CLAMP(size - MIN(size, flight->base.size), LOOK_BACK_MIN, LOOK_BACK_MAX);

    return (flight->unread - MIN(flight->unread, back)) / DELTA_BLOCK;
}

static bool begin(struct flight *flight)
{
    struct flights *flights = &flight->lane->flights;
    bool guesses = is_worth_a_guess(flight);
    uint64_t capacity = index_capacity_for(flight->base.size);
    size_t charge = guesses ? 0 : MAX(capacity * INDEX_BYTES_AN_ENTRY, INDEX_CHARGE_MIN);

    if (flights->index_bytes + charge > INDEX_BUDGET)
        return false;

    struct patcher *patcher = flight->patcher = g_rc_box_new0(struct patcher);

    patcher->key = hashing_draw_key();
    patcher->base_size = flight->base.size;
    patcher->guesses = guesses;
    patcher->charge = charge;
    patcher->arrived = g_array_new(false, false, sizeof(struct known_block));
    patcher->request.round = ++flights->last_round;
    patcher->request.first = first_useful_block(flight);
    if (!guesses)
        index_init(&patcher->index, capacity);
    flights->index_bytes += charge;
    return true;
}

/* A quarter of the index is for what lies behind. The rest covers the round trip too. */
static bool has_enough_sums(struct flight *flight)
{
    struct patcher *patcher = flight->patcher;
    struct block_index *index = &patcher->index;

    for (guint i = 0; i < patcher->arrived->len; i++)
        index_add(index, g_array_index(patcher->arrived, struct known_block, i));
    g_array_set_size(patcher->arrived, 0);
    if (patcher->has_heard_all)
        return true;

    uint64_t here = index_seek(index, match_place(&patcher->matcher, flight->unread));
    uint64_t wanted = here + index->capacity / 4 * 3;

    if (patcher->request.count < wanted) {
        patcher->request.count = wanted;
        exchange_note(&flight->lane->exchange, &(struct note){NOTE_WANT_SUMS, flight->record.number,
                                                              .request = patcher->request});
    }
    return index->count >= here + LOOK_AHEAD_ENTRIES;
}

static enum setting setting_of(const struct flight *flight)
{
    if (flight->base.is_remote || flight->lane->steward->store->is_remote)
        return SETTING_REMOTE_STORAGE;
    return flight->lane->target->peer ? SETTING_LINK : SETTING_SAME_SITE;
}

bool patcher_prepare(struct flight *flight)
{
    const struct lane *lane = flight->lane;

    if (flight->base.size == 0 ||
        tempo_favours_whole(&lane->flights.tempo, loop_now(), setting_of(flight))) {
        patcher_stop(flight);
        return true;
    }
    if (!flight->patcher && !begin(flight))
        return false;
    return flight->patcher->guesses || has_enough_sums(flight);
}

/* Those of a round that is over may still be on their way. */
bool patcher_hear_sums(struct flight *flight, const struct note *note)
{
    struct patcher *patcher = flight->patcher;
    const struct sums *sums = &note->sums;

    if (!patcher || sums->round != patcher->request.round)
        return true;
    if (sums->count > patcher->request.count - patcher->heard ||
        sums->first < patcher->next_block ||
        sums->first + sums->count > patcher->base_size / DELTA_BLOCK)
        return false;

    struct decoder words = decoder_over(sums->words, sums->count * BLOCK_SUM_SIZE);

    for (uint64_t i = 0; i < sums->count; i++)
        g_array_append_vals(patcher->arrived,
                            &(struct known_block){sums->first + i, decode_word(&words)}, 1);
    patcher->heard += sums->count;
    patcher->next_block = sums->first + sums->count;
    patcher->has_heard_all |= sums->count == 0;
    return true;
}

struct parcel *parcel_of_patches(const struct flight *flight, size_t messages)
{
    struct parcel *parcel = parcel_of_content(flight, 0);

    parcel->patcher = g_rc_box_acquire(flight->patcher);
    parcel->cost = messages * CHUNK_CAPACITY;
    parcel->end = flight->unread;
    parcel->needs_sum = flight->is_unproven || (flight->record.flags & RECORD_GROWING);
    return parcel;
}

static int make_step(struct parcel *parcel, struct patch_step *step)
{
    struct patcher *patcher = parcel->patcher;
    struct store_piece *piece = &step->piece;

    piece->offset = parcel->end;
    piece->length = CHUNK_PAYLOAD;

    int read = parcel_read(parcel, piece, 1);

    if (read < 0)
        return read;
    if (patcher->guesses)
        match_by_guess(patcher->base_size, piece, &step->recipe);
    else
        match_blocks(&patcher->matcher, &patcher->index, piece, &step->recipe);
    step->recipe.proof = proof_of(&patcher->key, (struct bytes){piece->data, piece->length});
    return 0;
}

static void count_step(struct parcel *parcel, const struct patch_step *step)
{
    const struct store_piece *piece = &step->piece;

    if (parcel->needs_sum)
        parcel->sum = checksum(parcel->sum, piece->data, piece->length);
    parcel->read_bytes += piece->length;
    parcel->saved_bytes += piece->length - step->recipe.literal;
    parcel->end = piece->end;
}

static void end_patch(struct parcel *parcel, struct patch_writer *writer)
{
    parcel->chunks[parcel->chunk_count++] =
        chunk_fit(patch_finish(writer, parcel->address.number, &parcel->patcher->key));
}

/* A step that finds no room is made again for the next parcel; so it stops where that is likely. */
void patcher_fill(struct job *job)
{
    struct parcel *parcel = CONTAINER_OF(job, struct parcel, job);
    struct chunk_pool *pool = dataplane_send_pool(parcel->steward->host.dataplane);
    struct chunk *buffer = chunk_take(pool, CHUNK_PAYLOAD);
    struct patch_step step = {.piece.data = buffer->data};
    struct patch_writer writer;
    size_t last = parcel->cost / CHUNK_CAPACITY - 1;

    patch_begin(&writer, chunk_take(pool, CHUNK_CAPACITY));
    for (size_t steps = 0; steps < PATCH_STEPS_MAX; steps++) {
        if (parcel->end == item_bytes(&parcel->entries[0].record.item) ||
            (parcel->chunk_count == last && !patch_has_room(&writer, step.recipe.literal)))
            break;
        parcel->error = make_step(parcel, &step);
        if (parcel->error)
            break;
        if (!patch_add(&writer, &step)) {
            if (parcel->chunk_count == last)
                break;
            end_patch(parcel, &writer);
            patch_begin(&writer, chunk_take(pool, CHUNK_CAPACITY));
            patch_add(&writer, &step);
        }
        count_step(parcel, &step);
    }
    end_patch(parcel, &writer);
    chunk_unref(buffer);
}
