/* After a crash: the imprint tells Spate's own writes from a user's. */
#include "controlplane/store/s3/commit.h"
#include "controlplane/store/s3/copy.h"
#include "controlplane/store/s3/writes.h"

#include <errno.h>

static int find_kept(struct bucket *bucket, struct store_op *op)
{
    g_autofree char *name = copy_aside_name(bucket, op->key, &op->expected.fingerprint);
    struct s3_request request;

    errand_init(&request, bucket, "HEAD", name);

    int result = errand_run(&request, bucket) == -ENOENT ? 0 : request.error;

    if (!request.error)
        op->kept_as = g_steal_pointer(&name);
    s3_request_clear(&request);
    return result;
}

static bool has_landed(const struct object *found, const struct store_op *op)
{
    bool is_untouched = item_matches(&op->expected, &found->item);

    if (op->kind == STORE_REMOVE)
        return found->item.type == ITEM_ABSENT;
    if (op->kind == STORE_ADOPT)
        return found->item.type == ITEM_FILE && (is_untouched || commit_is_imprinted(found, op));
    return !is_untouched && commit_is_imprinted(found, op);
}

static int recover(struct bucket *bucket, struct store_op *op)
{
    struct object found;

    if (bucket_check_key(bucket, op->key) < 0)
        return -ECANCELED;

    int result = bucket_look_at(bucket, op->key, &found);
    bool is_done = result == 0 && has_landed(&found, op);

    op->landed = is_done ? found.item : (struct item){0};
    object_clear(&found);
    if (result == 0 && op->keep_displaced && op->expected.type != ITEM_ABSENT)
        result = find_kept(bucket, op);
    if (result == 0 && is_done && op->kind == STORE_MOVE)
        result = commit_vacate(bucket, op);
    if (is_done && op->kind == STORE_PUT)
        roster_supersede(bucket->writes->roster, op->key, &op->edition, true);
    return result == 0 && !is_done ? -ECANCELED : result;
}

/* One key that cannot be looked at is offered again, and must not keep the store from starting. */
int bucket_recover(struct store *store, struct store_op *const *ops, size_t count)
{
    struct bucket *bucket = bucket_of(store);
    int result = 0;

    if (bucket->accepting) {
        roster_load(bucket->writes->roster);
        roster_expire(bucket->writes->roster);
    }
    writes_for_each(bucket, ops, count, recover);
    for (size_t i = 0; i < count; i++) {
        int error = ops[i]->error;

        if (error == -STORE_EUNREACHABLE || error == -STORE_ESERVER || error == -ENOMEDIUM)
            result = error;
        if (error)
            ops[i]->error = -ECANCELED;
    }
    return result;
}
