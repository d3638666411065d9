/* An op from its beginning to its end, but for its `commit`. */
#include "controlplane/store/s3/upload.h"
#include "controlplane/store/s3/writes.h"
#include "controlplane/store/xattrs.h"

#include <errno.h>

static int check_op(const struct bucket *bucket, const struct store_op *op)
{
    int result = bucket_check_key(bucket, op->key);

    if (result < 0 || !bucket->accepting)
        return result < 0 ? result : -EROFS;
    if (op->kind == STORE_REMOVE)
        return 0;
    if (op->kind == STORE_DIRECTORY || op->kind == STORE_LINK || op->attributes.type != ITEM_FILE ||
        !xattrs_are_valid(op->xattrs))
        return -EBADMSG;
    if (store_op_takes_other_key(op))
        return op->link_key && strcmp(op->key, op->link_key) != 0
                   ? bucket_check_key(bucket, op->link_key)
                   : -EINVAL;
    return op->kind == STORE_PUT && op->content_from == CONTENT_GIVEN &&
                   op->content.length != op->attributes.size
               ? -EBADMSG
               : 0;
}

static int stage(struct bucket *bucket, struct store_op *op)
{
    int result = check_op(bucket, op);

    if (result < 0 || op->kind != STORE_PUT || store_op_copies(op))
        return result;
    result = upload_stage(bucket, op);
    op->landed = (struct item){ITEM_FILE, .fingerprint.size = op->attributes.size};
    return result == 0 && op->content_from == CONTENT_GIVEN ? upload_give(op->staged, op->content)
                                                            : result;
}

/* One wait for all: nothing of this batch is on its way to `commit` before the call has ended. */
void bucket_stage(struct store *store, struct store_op *const *ops, size_t count)
{
    struct bucket *bucket = bucket_of(store);
    size_t given = 0;

    for (size_t i = 0; i < count; i++) {
        if (!ops[i]->error && ops[i]->kind == STORE_PUT && ops[i]->content_from == CONTENT_GIVEN)
            given += ops[i]->content.length;
    }
    if (given > 0)
        budget_take(&bucket->writes->small, given);
    for (size_t i = 0; i < count; i++) {
        if (!ops[i]->error)
            ops[i]->error = stage(bucket, ops[i]);
    }
    if (given > 0)
        budget_give(&bucket->writes->small, given);
}

bool bucket_resume(struct store *store, struct store_op *op)
{
    (void)store;
    if (!op->error && op->staged)
        op->error = upload_resume(op->staged);
    return false;
}

void bucket_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
                  size_t count)
{
    (void)store;
    if (!op->error)
        op->error = op->staged ? upload_write(op->staged, pieces, count) : -EBADF;
}

/* A part that fails is reported by the next call for the op. */
int bucket_checkpoint(struct store *store, const struct store_op *op,
                      const struct checkpoint *reached)
{
    (void)store;
    if (op->is_resumable)
        upload_checkpoint(op->staged, reached);
    return 0;
}

void bucket_finish(struct store *store, struct store_op *op)
{
    (void)store;
    if (!op->error)
        op->error = op->staged ? upload_finish(op->staged) : -EBADF;
}

/* What the server acknowledges is durable, and `commit` waits for that op by op. */
void bucket_prepare(struct store *store, struct store_op *const *ops, size_t count)
{
    (void)store;
    (void)ops;
    (void)count;
}

void bucket_release(struct store *store, struct store_op *const *ops, size_t count)
{
    (void)store;
    for (size_t i = 0; i < count; i++)
        g_clear_pointer((struct upload **)&ops[i]->staged, upload_release);
}

void bucket_drop_partials(struct store *store, const char *key, const struct edition *edition,
                          bool also_equal)
{
    roster_supersede(bucket_of(store)->writes->roster, key, edition, also_equal);
}

void bucket_drop_bequests(struct store *store, const struct key_range *keys, uint64_t family,
                          uint64_t since)
{
    roster_succeed(bucket_of(store)->writes->roster, keys, family, since);
}

int bucket_expire(struct store *store)
{
    roster_expire(bucket_of(store)->writes->roster);
    return 0;
}
