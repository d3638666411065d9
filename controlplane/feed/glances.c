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
    struct glance_order order;
};

/*
 * A key has one look at a time. Of two, the older could be minted last; and so any number of hints
 * for a busy key cost one more look.
 */
struct subject {
    char *key;
    GList in_ready;
    enum glance_manner manner; /* the strictest that a batch in `waiting` asks for */
    GSList *waiting;           /* batches, for the next look */
    GSList *looking;           /* those that the look under way will answer */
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
    GHashTable *subjects;         /* by key */
    GQueue ready[GLANCE_MANNERS]; /* subjects that wait, and have no look under way */
    enum glance_manner turn;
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
    if (batch->order.done)
        batch->order.done(batch->order.context, batch->error);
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
    else
        glances->listener.failed(glances->listener.context, sighting->key);
    return false;
}

static void pass_on_failure(const struct glances *glances, const struct subject *subject)
{
    bool is_tried_again = true;

    for (const GSList *link = subject->looking; link; link = link->next) {
        struct batch *batch = link->data;

        batch->error = batch->error ? batch->error : subject->error;
        if (batch->order.failed)
            g_ptr_array_add(batch->order.failed, g_strdup(subject->key));
        else
            is_tried_again = false;
    }
    if (!is_tried_again)
        glances->listener.failed(glances->listener.context, subject->key);
}

/* What it ends may add to the glances, so the subject is put in its place first. */
static void settle(struct glances *glances, struct subject *subject)
{
    if (subject->error)
        pass_on_failure(glances, subject);
    subject->error = 0;

    g_autoptr(GSList) answered = g_steal_pointer(&subject->looking);

    if (subject->waiting)
        g_queue_push_tail_link(&glances->ready[subject->manner], &subject->in_ready);
    else
        g_hash_table_remove(glances->subjects, subject->key);
    for (const GSList *link = answered; link; link = link->next) {
        struct batch *batch = link->data;

        glances->backlog--;
        if (--batch->left == 0)
            end_batch(glances, batch);
    }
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

static void start_look(struct glances *glances, enum glance_manner manner, guint count)
{
    struct glance *glance = g_new(struct glance, 1);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_full(count, g_free);
    struct look_plan plan = {RECORD_LIVE, false, consider, looked, .context = glance};

    *glance = (struct glance){{.data = glance}, glances, .subjects = g_ptr_array_sized_new(count)};
    while (keys->len < count) {
        struct subject *subject = g_queue_pop_head_link(&glances->ready[manner])->data;

        subject->looking = g_steal_pointer(&subject->waiting);
        subject->manner = GLANCE_LISTED;
        g_ptr_array_add(glance->subjects, subject);
        g_ptr_array_add(keys, g_strdup(subject->key));
    }
    g_queue_push_tail_link(&glances->running, &glance->in_running);
    plan.is_sweep = manner == GLANCE_LISTED;
    plan.is_forced = manner == GLANCE_FORCED;
    glance->look = look_start(glances->steward, keys, plan);
}

/* A look ends with its slowest key, so keys share one only as far as looks are scarce. */
static guint share_of_look(const struct glances *glances, enum glance_manner manner)
{
    guint ready = glances->ready[manner].length;
    guint spare = LOOKS_MAX - glances->running.length;

    if (manner == GLANCE_LISTED)
        return MIN(ready, STORE_PAGE_MAX);
    return MIN((ready + spare - 1) / spare, KEYS_PER_LOOK_MAX);
}

/* The manners take turns. */
static void start_looks(struct glances *glances)
{
    for (unsigned idle = 0; idle < GLANCE_MANNERS && glances->running.length < LOOKS_MAX;) {
        enum glance_manner manner = glances->turn = (glances->turn + 1) % GLANCE_MANNERS;
        guint count = share_of_look(glances, manner);

        idle = count > 0 ? 0 : idle + 1;
        if (count > 0)
            start_look(glances, manner, count);
    }
}

static void add_batch(struct glances *glances, struct batch *batch)
{
    batch->in_order.data = batch;
    g_queue_push_tail_link(&glances->batches, &batch->in_order);
    glances->backlog += batch->left;
}

static void add_key(struct glances *glances, const char *key, struct batch *batch)
{
    struct subject *subject = g_hash_table_lookup(glances->subjects, key);
    enum glance_manner manner = batch->order.manner;

    if (!subject) {
        subject = g_new(struct subject, 1);
        *subject = (struct subject){g_strdup(key), {.data = subject}, .manner = manner};
        g_hash_table_insert(glances->subjects, subject->key, subject);
        g_queue_push_tail_link(&glances->ready[manner], &subject->in_ready);
    } else if (manner > subject->manner && !subject->looking) {
        g_queue_unlink(&glances->ready[subject->manner], &subject->in_ready);
        g_queue_push_tail_link(&glances->ready[manner], &subject->in_ready);
    }
    subject->manner = MAX(subject->manner, manner);
    subject->waiting = g_slist_prepend(subject->waiting, batch);
}

void glances_add(struct glances *glances, const GPtrArray *keys, struct glance_order order)
{
    if (keys->len == 0)
        return;

    struct batch *batch = g_new(struct batch, 1);

    *batch = (struct batch){.left = keys->len, .order = order};
    add_batch(glances, batch);
    for (guint i = 0; i < keys->len; i++)
        add_key(glances, keys->pdata[i], batch);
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
    g_hash_table_unref(glances->subjects);
    g_free(glances);
}
