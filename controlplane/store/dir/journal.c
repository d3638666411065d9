#include "controlplane/store/dir/journal.h"

#include "controlplane/base/file_io.h"
#include "controlplane/store/dir/memo.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/walk.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    REMEMBERED_MAX = 1 << 18,
};

struct log_name {
    char text[24];
};

struct journal *journal_new(const char *identity)
{
    struct journal *journal = g_new0(struct journal, 1);
    journal->gate = gate_attach(identity);
    journal->moments = moments_new();
    journal->noted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    journal->fresh = g_hash_table_new(NULL, NULL);
    g_mutex_init(&journal->syncing);
    return journal;
}

void journal_free(struct journal *journal)
{
    g_mutex_clear(&journal->syncing);
    g_hash_table_unref(journal->fresh);
    g_hash_table_unref(journal->noted);
    g_array_unref(journal->moments);
    gate_detach(journal->gate);
    g_free(journal);
}

static struct log_name log_name(uint64_t moment)
{
    struct log_name name;
    snprintf(name.text, sizeof(name.text), "%" PRIu64, moment);
    return name;
}

int journal_open_log(int directory, uint64_t moment, int flags)
{
    return or_errno(openat(directory, log_name(moment).text, flags | O_NOFOLLOW | O_CLOEXEC, 0600));
}

int journal_remove_log(int directory, uint64_t moment)
{
    return node_remove(directory, log_name(moment).text);
}

static int add_log(void *logs, const char *name)
{
    guint64 moment;
    if (g_ascii_string_to_unsigned(name, 10, 1, INT64_MAX, &moment, NULL))
        g_array_append_val(logs, moment);
    return 0;
}

static int compare_moments(const void *left, const void *right)
{
    uint64_t one = *(const uint64_t *)left;
    uint64_t other = *(const uint64_t *)right;
    return (one > other) - (one < other);
}

int journal_list(int directory, GArray *logs)
{
    int result = walk_names(NULL, directory, add_log, logs);
    g_array_sort(logs, compare_moments);
    return result;
}

static void begin_period(struct journal *journal, uint64_t moment)
{
    if (journal->length > 0)
        journal->previous = journal->moment;
    journal->moment = moment;
    journal->length = journal->synced = 0;
    g_hash_table_remove_all(journal->noted);
    g_hash_table_remove_all(journal->fresh);
}

static int skip_memo(void *context, struct memo *memo)
{
    (void)context;
    g_free(memo);
    return 0;
}

/* Cuts off what a crash or a failed sync left half written. No change followed it. */
static int resume_log(struct journal *journal, int directory)
{
    struct statx state;
    int fd = journal_open_log(directory, journal->moment, O_RDWR);
    int result = fd < 0 ? fd : file_forget_cache(fd);
    if (result == 0)
        result = node_look(fd, "", &state);
    if (result == 0)
        result = memo_read_log(fd, &journal->length, state.stx_size, skip_memo, NULL);
    if (result == 0)
        result = or_errno(ftruncate(fd, journal->length));
    journal->gate->cuts += result == 0 && journal->length < state.stx_size;
    if (result == 0)
        result = or_errno(fsync(fd));
    node_close(&fd);
    return result;
}

static int load_from(struct journal *journal, int directory, uint64_t every)
{
    g_autoptr(GArray) logs = g_array_new(false, false, sizeof(uint64_t));
    int result = moments_read(directory, journal->moments);
    if (result == 0)
        result = journal_list(directory, logs);
    if (result < 0)
        return result;
    uint64_t last = logs->len > 0 ? g_array_index(logs, uint64_t, logs->len - 1) : 0;
    if (moments_set_spacing(journal->moments, every, MAX(moments_now(), last)))
        result = moments_write(directory, journal->moments);
    if (result < 0 || last < moments_first(journal->moments))
        return result;
    journal->moment = last;
    journal->previous = logs->len > 1 ? g_array_index(logs, uint64_t, logs->len - 2) : 0;
    return resume_log(journal, directory);
}

static int load(struct visit *visit)
{
    const struct dir_store *store = visit->store;
    struct journal *journal = store->journal;
    begin_period(journal, 0);
    journal->previous = 0;
    journal->sync_failure = 0;
    bool keeps = store->keep_seconds > 0;
    int directory = keeps ? root_open_private(store->holds, &visit->root, ROOT_JOURNAL)
                          : root_find_private(store->holds, &visit->root, ROOT_JOURNAL);
    int result = directory == -ENOENT && !keeps ? 0 : directory;
    if (directory >= 0)
        result = keeps ? load_from(journal, directory, store->keep_every_seconds)
                       : moments_erase(directory);
    node_close(&directory);
    journal->loaded = result == 0;
    return result;
}

int journal_reload(struct visit *visit)
{
    struct gate *gate = visit->store->journal->gate;
    pthread_rwlock_wrlock(&gate->landing);
    int result = load(visit);
    pthread_rwlock_unlock(&gate->landing);
    return result;
}

int journal_restart(struct visit *visit)
{
    int directory = root_open_private(visit->store->holds, &visit->root, ROOT_JOURNAL);
    int result = directory < 0 ? directory : moments_erase(directory);
    node_close(&directory);
    return result < 0 ? result : journal_reload(visit);
}

static bool is_usable(const struct journal *journal)
{
    return journal->loaded && journal->sync_failure == 0;
}

/* A clock that is set back leaves the period as it is. */
static int catch_up(struct visit *visit)
{
    struct journal *journal = visit->store->journal;
    pthread_rwlock_wrlock(&journal->gate->landing);
    int result = is_usable(journal) ? 0 : load(visit);
    uint64_t moment = moments_last(journal->moments, moments_now());
    if (result == 0 && moment > journal->moment)
        begin_period(journal, moment);
    pthread_rwlock_unlock(&journal->gate->landing);
    return result;
}

int journal_enter(struct visit *visit)
{
    struct journal *journal = visit->store->journal;
    int result = visit->error;
    while (result == 0) {
        pthread_rwlock_rdlock(&journal->gate->landing);
        if (is_usable(journal) && moments_last(journal->moments, moments_now()) <= journal->moment)
            break;
        journal_leave(journal);
        result = catch_up(visit);
    }
    return result;
}

void journal_leave(struct journal *journal)
{
    pthread_rwlock_unlock(&journal->gate->landing);
}

static int write_memos(struct journal *journal, int fd, GByteArray *memos)
{
    if (journal->length == 0) {
        g_autoptr(GByteArray) first = g_byte_array_new();
        memo_encode(
            &(struct memo){.kind = MEMO_BEGIN, .key = "", .item.fingerprint.id = journal->previous},
            first);
        g_byte_array_prepend(memos, first->data, first->len);
        journal->gate->logs_begun++;
    }
    int result = file_write(fd, memos->data, memos->len, journal->length);
    if (result < 0)
        return ftruncate(fd, journal->length) < 0 ? -errno : result;
    journal->length += memos->len;
    journal->gate->appends++;
    return 0;
}

static gboolean take_key(void *key, void *value, void *noted)
{
    (void)value;
    g_hash_table_add(noted, key);
    return true;
}

static void remember(struct journal *journal, GHashTable *keys)
{
    if (g_hash_table_size(journal->noted) > REMEMBERED_MAX)
        g_hash_table_remove_all(journal->noted);
    if (g_hash_table_size(journal->fresh) > REMEMBERED_MAX)
        g_hash_table_remove_all(journal->fresh);
    g_hash_table_foreach_steal(keys, take_key, journal->noted);
}

static uint64_t length_now(struct journal *journal)
{
    g_mutex_lock(&journal->gate->appending);
    uint64_t length = journal->length;
    g_mutex_unlock(&journal->gate->appending);
    return length;
}

/* One sync serves all who wrote before it. What others wrote counts too: it spared us memos. */
static int sync_log(struct journal *journal, int directory, int fd)
{
    uint64_t needed = length_now(journal);
    int result = 0;
    g_mutex_lock(&journal->syncing);
    if (journal->synced < needed) {
        uint64_t length = length_now(journal);
        if (journal->sync_failure == 0)
            journal->sync_failure = or_errno(fdatasync(fd));
        result = journal->sync_failure;
        if (result == 0 && journal->synced == 0)
            result = node_sync_directory(directory);
        if (result == 0)
            journal->synced = length;
    }
    g_mutex_unlock(&journal->syncing);
    return result;
}

int journal_append(struct visit *visit, GByteArray *memos, GHashTable *keys)
{
    struct journal *journal = visit->store->journal;
    int directory = root_find_private(visit->store->holds, &visit->root, ROOT_JOURNAL);
    int create = length_now(journal) == 0 ? O_CREAT : 0;
    int fd =
        directory < 0 ? directory : journal_open_log(directory, journal->moment, O_WRONLY | create);
    g_mutex_lock(&journal->gate->appending);
    int result = fd < 0 || memos->len == 0 ? MIN(fd, 0) : write_memos(journal, fd, memos);
    if (result == 0)
        remember(journal, keys);
    g_mutex_unlock(&journal->gate->appending);
    if (result == 0)
        result = sync_log(journal, directory, fd);
    node_close(&fd);
    node_close(&directory);
    return result;
}

int journal_forget_before(struct visit *visit, uint64_t moment)
{
    struct journal *journal = visit->store->journal;
    int directory = root_find_private(visit->store->holds, &visit->root, ROOT_JOURNAL);
    if (directory < 0)
        return directory == -ENOENT ? 0 : directory;
    pthread_rwlock_wrlock(&journal->gate->landing);
    int result = moments_forget_before(journal->moments, moment)
                     ? moments_write(directory, journal->moments)
                     : 0;
    journal->loaded &= result == 0;
    pthread_rwlock_unlock(&journal->gate->landing);
    close(directory);
    return result;
}
