#include "controlplane/feed/glances.h"

#include "controlplane/feed/look.h"

#include <errno.h>

enum {
    LOOKS_MAX = 24,
    KEYS_PER_LOOK_MAX = 32,
};

/* Keys that were added together; or, with none left, a mark. */
struct batch {
    GList in_order;
    size_t left;
    uint64_t ticket;
    int error;
    glanced_fn *done;
    void *context;
};

/*
 * A key has one look at a time. Of two, the older could be minted last; and so any number of hints
 * for a busy key cost one more look.
 */
struct subject {
    char *key;
    GSList *waiting; /* batches, for the next look */
    GSList *looking; /* those that the look under way will answer */
    int error;
};

struct glance {
    GList in_running;
    struct glances *glances;
    struct look *look;
    GPtrArray *subjects;
};

struct glances {
    struct steward *steward;
    struct glances_listener listener;
    GHashTable *subjects; /* by key */
    GQueue ready;         /* subjects that wait, and have no look under way */
    GQueue running;
    GQueue batches;
    size_t backlog;
};

static void subject_free(void *data)
{
    struct subject *subject = data;

    g_slist_free(subject->waiting);
    g_slist_free(subject->looking);
    g_free(subject->key);
    g_free(subject);
}

static void end_batch(struct glances *glances, struct batch *batch)
{
    g_queue_unlink(&glances->batches, &batch->in_order);
    if (batch->done)
        batch->done(batch->context, batch->error);
    g_free(batch);
}

static void pass_marks(struct glances *glances)
{
    struct batch *first;
    uint64_t ticket = 0;

    while ((first = g_queue_peek_head(&glances->batches)) && first->left == 0) {
        ticket = MAX(ticket, first->ticket);
        end_batch(glances, first);
    }
    if (ticket != 0)
        glances->listener.passed(glances->listener.context, ticket);
}

/* A sender that tried these again would hold up all its later events, for ever. */
static bool is_lasting(int error)
{
    return error == -STORE_ENAME || error == -STORE_EARCHIVED || error == -EINVAL ||
           error == -EACCES;
}

static bool consider(void *context, const struct sighting *sighting, const struct record *known)
{
    const struct glances *glances = ((struct glance *)context)->glances;
    struct subject *subject = g_hash_table_lookup(glances->subjects, sighting->key);

    (void)known;
    if (!sighting->error)
        return true;
    if (subject && !is_lasting(sighting->error))
        subject->error = sighting->error;
    glances->listener.failed(glances->listener.context, sighting->key);
    return false;
}

static void settle(struct glances *glances, struct subject *subject)
{
    g_autoptr(GSList) answered = g_steal_pointer(&subject->looking);

    for (const GSList *link = answered; link; link = link->next) {
        struct batch *batch = link->data;

        glances->backlog--;
        batch->error = batch->error ? batch->error : subject->error;
        if (--batch->left == 0)
            end_batch(glances, batch);
    }
    subject->error = 0;
    if (subject->waiting)
        g_queue_push_tail(&glances->ready, subject);
    else
        g_hash_table_remove(glances->subjects, subject->key);
}

static void glance_free(struct glance *glance)
{
    g_queue_unlink(&glance->glances->running, &glance->in_running);
    g_ptr_array_unref(glance->subjects);
    g_free(glance);
}

static void start_looks(struct glances *glances);

static void looked(void *context)
{
    struct glance *glance = context;
    struct glances *glances = glance->glances;

    for (guint i = 0; i < glance->subjects->len; i++)
        settle(glances, glance->subjects->pdata[i]);
    glance_free(glance);
    start_looks(glances);
    pass_marks(glances);
}

static void start_look(struct glances *glances, guint count)
{
    struct glance *glance = g_new(struct glance, 1);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_full(count, g_free);

    *glance = (struct glance){{.data = glance}, glances, .subjects = g_ptr_array_sized_new(count)};
    while (keys->len < count) {
        struct subject *subject = g_queue_pop_head(&glances->ready);

        subject->looking = g_steal_pointer(&subject->waiting);
        g_ptr_array_add(glance->subjects, subject);
        g_ptr_array_add(keys, g_strdup(subject->key));
    }
    g_queue_push_tail_link(&glances->running, &glance->in_running);
    glance->look =
        look_start(glances->steward, keys,
                   (struct look_plan){RECORD_LIVE, false, consider, looked, .context = glance});
}

/* A look ends with its slowest key, so keys share one only as far as looks are scarce. */
static void start_looks(struct glances *glances)
{
    while (glances->ready.length > 0 && glances->running.length < LOOKS_MAX) {
        guint spare = LOOKS_MAX - glances->running.length;

        start_look(glances, MIN((glances->ready.length + spare - 1) / spare, KEYS_PER_LOOK_MAX));
    }
}

static void add_batch(struct glances *glances, struct batch *batch)
{
    batch->in_order.data = batch;
    g_queue_push_tail_link(&glances->batches, &batch->in_order);
    glances->backlog += batch->left;
}

void glances_add(struct glances *glances, const GPtrArray *keys, glanced_fn *done, void *context)
{
    if (keys->len == 0)
        return;

    struct batch *batch = g_new(struct batch, 1);

    *batch = (struct batch){.left = keys->len, .done = done, .context = context};
    add_batch(glances, batch);
    for (guint i = 0; i < keys->len; i++) {
        struct subject *subject = g_hash_table_lookup(glances->subjects, keys->pdata[i]);

        if (!subject) {
            subject = g_new0(struct subject, 1);
            subject->key = g_strdup(keys->pdata[i]);
            g_hash_table_insert(glances->subjects, subject->key, subject);
            g_queue_push_tail(&glances->ready, subject);
        }
        subject->waiting = g_slist_prepend(subject->waiting, batch);
    }
    start_looks(glances);
}

void glances_mark(struct glances *glances, uint64_t ticket)
{
    struct batch *mark = g_new(struct batch, 1);

    *mark = (struct batch){.ticket = ticket};
    add_batch(glances, mark);
    pass_marks(glances);
}

size_t glances_backlog(const struct glances *glances)
{
    return glances->backlog;
}

struct glances *glances_new(struct steward *steward, struct glances_listener listener)
{
    struct glances *glances = g_new(struct glances, 1);

    *glances = (struct glances){
        steward, listener,
        .subjects = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, subject_free)};
    return glances;
}

void glances_free(struct glances *glances)
{
    struct glance *glance;
    struct batch *batch;

    while ((glance = g_queue_peek_head(&glances->running))) {
        look_cancel(glance->look);
        glance_free(glance);
    }
    while ((batch = g_queue_peek_head(&glances->batches))) {
        batch->error = -ECANCELED;
        end_batch(glances, batch);
    }
    g_queue_clear(&glances->ready);
    g_hash_table_unref(glances->subjects);
    g_free(glances);
}
