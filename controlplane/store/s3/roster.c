#include "controlplane/store/s3/roster.h"

#include "controlplane/store/key.h"
#include "controlplane/store/s3/listing.h"
#include "controlplane/store/s3/seal.h"
#include "controlplane/store/version.h"

#include <errno.h>
#include <inttypes.h>

#define RECORDS KEY_RESERVED "/partials/"

enum {
    PARTIALS_MAX = 64,
    KEPT_SECONDS = 7 * 24 * 60 * 60,
    OTHERS_EXPIRY_SECONDS = 60 * 60,
    UUID_LENGTH = 36,
    RECORD_MAX = 16 * 1024,
};

struct roster {
    struct bucket *bucket;
    char *suffix; /* of this member's records; empty in a single daemon */
    atomic_bool wants_loading;
    _Atomic int64_t others_expired_at;

    GMutex lock;
    GQueue all; /* the one that was used last is at the tail */
};

typedef bool choice_fn(const struct enrolment *enrolment, const void *context);

static int64_t seconds_now(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

struct roster *roster_new(struct bucket *bucket)
{
    struct roster *roster = g_new0(struct roster, 1);

    roster->bucket = bucket;
    roster->suffix =
        bucket->member ? g_strdup_printf(".%016" PRIx64, bucket->member) : g_strdup("");
    g_mutex_init(&roster->lock);
    return roster;
}

void roster_free(struct roster *roster)
{
    g_queue_clear_full(&roster->all, (GDestroyNotify)enrolment_free);
    g_mutex_clear(&roster->lock);
    g_free(roster->suffix);
    g_free(roster);
}

static int save(struct roster *roster, struct enrolment *enrolment)
{
    struct s3_request request;
    struct bytes body;

    enrolment->used = seconds_now();

    g_autoptr(GBytes) encoded = enrolment_encode(enrolment);

    body.data = g_bytes_get_data(encoded, &body.length);
    errand_init(&request, roster->bucket, "PUT", enrolment->record);
    s3_header(&request, "content-type", "application/octet-stream");
    seal_small_body(&request, body);

    int result = errand_run(&request, roster->bucket);

    s3_request_clear(&request);
    return result;
}

int roster_begin(struct roster *roster, const struct enrolment *wanted, struct s3_request *request,
                 struct enrolment **begun)
{
    struct enrolment *enrolment = g_memdup2(wanted, sizeof(*wanted));
    g_autofree char *name = g_uuid_string_random();

    enrolment->upload.key = g_strdup(wanted->upload.key);
    enrolment->record = g_strconcat(RECORDS, name, roster->suffix, NULL);
    enrolment->is_held = true;

    int result = multipart_create(roster->bucket, &enrolment->upload, request);

    if (result < 0) {
        enrolment_free(enrolment);
        return result;
    }
    g_mutex_lock(&roster->lock);
    g_queue_push_tail(&roster->all, enrolment);
    g_mutex_unlock(&roster->lock);
    result = save(roster, enrolment);
    if (result < 0)
        roster_abort(roster, enrolment);
    else
        *begun = enrolment;
    return result;
}

static struct enrolment *hold_first(struct roster *roster, choice_fn *chooses, const void *context)
{
    struct enrolment *found = NULL;

    g_mutex_lock(&roster->lock);
    for (const GList *link = roster->all.head; link && !found; link = link->next) {
        struct enrolment *enrolment = link->data;

        if (!enrolment->is_held && chooses(enrolment, context))
            found = enrolment;
    }
    if (found)
        found->is_held = true;
    g_mutex_unlock(&roster->lock);
    return found;
}

static bool is_like(const struct enrolment *enrolment, const void *context)
{
    const struct enrolment *wanted = context;
    const struct multipart *upload = &enrolment->upload;

    return enrolment->reached.offset > 0 && strcmp(upload->key, wanted->upload.key) == 0 &&
           edition_compare(&enrolment->edition, &wanted->edition) == 0 &&
           enrolment->is_sparse == wanted->is_sparse &&
           upload->has_crc32c == wanted->upload.has_crc32c &&
           upload->layout.size == wanted->upload.layout.size &&
           upload->layout.part_size == wanted->upload.layout.part_size &&
           upload->layout.parts == wanted->upload.layout.parts;
}

struct enrolment *roster_find(struct roster *roster, const struct enrolment *wanted)
{
    return hold_first(roster, is_like, wanted);
}

void roster_advance(struct roster *roster, struct enrolment *enrolment,
                    const struct checkpoint *reached)
{
    if (reached->offset <= enrolment->reached.offset)
        return;
    enrolment->reached = *reached;
    save(roster, enrolment);
}

/* The oldest of too many is left for roster_expire(). */
void roster_let_go(struct roster *roster, struct enrolment *enrolment)
{
    size_t partials = 0;

    g_mutex_lock(&roster->lock);
    enrolment->is_held = false;
    g_queue_remove(&roster->all, enrolment);
    g_queue_push_tail(&roster->all, enrolment);
    for (const GList *link = roster->all.tail; link; link = link->prev) {
        struct enrolment *other = link->data;

        if (!other->is_held && other->reached.offset > 0 && ++partials > PARTIALS_MAX)
            other->reached.offset = 0;
    }
    g_mutex_unlock(&roster->lock);
}

static int remove_upload(struct roster *roster, const struct enrolment *enrolment, bool aborts)
{
    int result = aborts ? multipart_abort(roster->bucket, &enrolment->upload) : 0;

    return result < 0 ? result : bucket_delete(roster->bucket, enrolment->record, NULL);
}

static int strike_off(struct roster *roster, struct enrolment *enrolment, bool aborts)
{
    int result = remove_upload(roster, enrolment, aborts);

    if (result < 0) {
        enrolment->reached.offset = 0;
        roster_let_go(roster, enrolment);
        return result;
    }
    g_mutex_lock(&roster->lock);
    g_queue_remove(&roster->all, enrolment);
    g_mutex_unlock(&roster->lock);
    enrolment_free(enrolment);
    return 0;
}

void roster_abort(struct roster *roster, struct enrolment *enrolment)
{
    strike_off(roster, enrolment, true);
}

void roster_completed(struct roster *roster, struct enrolment *enrolment)
{
    strike_off(roster, enrolment, false);
}

static void abort_each(struct roster *roster, choice_fn *chooses, const void *context)
{
    struct enrolment *enrolment;

    do
        enrolment = hold_first(roster, chooses, context);
    while (enrolment && strike_off(roster, enrolment, true) == 0);
}

struct supersession {
    const char *key;
    const struct edition *edition;
    bool also_equal;
};

static bool is_superseded(const struct enrolment *enrolment, const void *context)
{
    const struct supersession *by = context;

    return strcmp(enrolment->upload.key, by->key) == 0 &&
           edition_compare(&enrolment->edition, by->edition) < by->also_equal;
}

void roster_supersede(struct roster *roster, const char *key, const struct edition *edition,
                      bool also_equal)
{
    abort_each(roster, is_superseded, &(struct supersession){key, edition, also_equal});
}

static int compare_record(const void *enrolment, const void *record)
{
    return strcmp(((const struct enrolment *)enrolment)->record, record);
}

static void add_unless_known(struct roster *roster, struct enrolment *enrolment)
{
    g_mutex_lock(&roster->lock);
    if (g_queue_find_custom(&roster->all, enrolment->record, compare_record))
        enrolment_free(enrolment);
    else
        g_queue_push_head(&roster->all, enrolment);
    g_mutex_unlock(&roster->lock);
}

/* Leaves `read` NULL for a record that does not decode. */
static int read_record(struct roster *roster, const char *record, struct enrolment **read)
{
    struct s3_request request;

    errand_init(&request, roster->bucket, "GET", record);
    request.reply_max = RECORD_MAX;

    int result = errand_run(&request, roster->bucket);

    *read = result < 0 ? NULL : enrolment_decode(s3_reply_body(&request));
    s3_request_clear(&request);
    if (*read)
        (*read)->record = g_strdup(record);
    return result;
}

static bool is_record(const char *name)
{
    g_autofree char *uuid =
        g_str_has_prefix(name, RECORDS) ? g_strndup(name + strlen(RECORDS), UUID_LENGTH) : NULL;

    return uuid && g_uuid_string_is_valid(uuid) && strchr(".", name[strlen(RECORDS) + UUID_LENGTH]);
}

typedef int record_step_fn(struct roster *roster, const char *record, const void *context);

/* Goes through this member's records, or the others'. Returns whether none was missed. */
static bool visit_records(struct roster *roster, bool own, record_step_fn *step,
                          const void *context)
{
    g_auto(s3_request) request = {0};
    g_auto(GStrv) records = listing_keys(roster->bucket, RECORDS, SIZE_MAX, &request);
    bool is_whole = records != NULL;

    for (char **record = records; record && *record; record++) {
        bool is_meant = is_record(*record) && g_str_has_suffix(*record, roster->suffix) == own;
        int result = is_meant ? step(roster, *record, context) : 0;

        if (result == -STORE_EUNREACHABLE)
            return false;
        is_whole &= result == 0 || result == -ENOENT;
    }
    return is_whole;
}

static int load_record(struct roster *roster, const char *record, const void *unused)
{
    struct enrolment *enrolment;
    int result = read_record(roster, record, &enrolment);

    (void)unused;
    if (!enrolment)
        return result == 0 ? bucket_delete(roster->bucket, record, NULL) : result;
    add_unless_known(roster, enrolment);
    return 0;
}

void roster_load(struct roster *roster)
{
    roster->wants_loading = !visit_records(roster, true, load_record, NULL);
}

struct choice {
    choice_fn *chooses;
    const void *context;
};

/* What does not decode may be a later release's. */
static int abort_if_chosen(struct roster *roster, const char *record, const void *context)
{
    const struct choice *choice = context;
    struct enrolment *enrolment;
    int result = read_record(roster, record, &enrolment);

    if (enrolment && choice->chooses(enrolment, choice->context))
        result = remove_upload(roster, enrolment, true);
    g_clear_pointer(&enrolment, enrolment_free);
    return result;
}

static void abort_others(struct roster *roster, choice_fn *chooses, const void *context)
{
    if (roster->bucket->member)
        visit_records(roster, false, abort_if_chosen, &(struct choice){chooses, context});
}

struct succession {
    const struct key_range *keys;
    struct origin origin;
};

static bool is_succeeded(const struct enrolment *enrolment, const void *context)
{
    const struct succession *by = context;
    struct origin origin = version_of_edition(&enrolment->edition).origin;

    return origins_are_kin(&origin, &by->origin) &&
           origin_epoch(&origin) < origin_epoch(&by->origin) &&
           key_range_has(by->keys, enrolment->upload.key);
}

void roster_succeed(struct roster *roster, const struct key_range *keys, uint64_t family,
                    uint64_t since)
{
    struct succession by = {keys, origin_of_lease(family, since)};

    abort_each(roster, is_succeeded, &by);
    abort_others(roster, is_succeeded, &by);
}

/* A time far ahead is from a clock that was wrong. */
static bool has_expired(const struct enrolment *enrolment, const void *unused)
{
    (void)unused;
    return ABS(seconds_now() - enrolment->used) > KEPT_SECONDS;
}

static bool is_useless(const struct enrolment *enrolment, const void *unused)
{
    return enrolment->reached.offset == 0 || has_expired(enrolment, unused);
}

void roster_expire(struct roster *roster)
{
    if (roster->wants_loading)
        roster_load(roster);
    abort_each(roster, is_useless, NULL);
    if (ABS(seconds_now() - roster->others_expired_at) < OTHERS_EXPIRY_SECONDS)
        return;
    roster->others_expired_at = seconds_now();
    abort_others(roster, has_expired, NULL);
}
