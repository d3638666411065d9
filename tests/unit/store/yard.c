#include "tests/unit/store/yard.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#define SHUT_DOWN _IOR('X', 125, uint32_t)

struct yard yard;

static char *image;
static GSList *kept_paths;

void yard_shell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *words[] = {"/bin/sh", "-ec", command, NULL};
    int status = -1;
    g_spawn_sync(NULL, words, NULL, G_SPAWN_DEFAULT, NULL, NULL, NULL, NULL, &status, NULL);
    if (status != 0)
        fail_msg("failed: %s", command);
}

void yard_needs_root(void)
{
    if (geteuid() != 0) {
        print_message("needs root\n");
        skip();
    }
    /* Mounts and loop devices then go with the process, however it ends. */
    static bool apart;
    if (!apart) {
        assert_return_code(unshare(CLONE_NEWNS), errno);
        assert_return_code(mount("", "/", "", MS_REC | MS_PRIVATE, NULL), errno);
    }
    apart = true;
}

static void close_store(void)
{
    if (yard.store)
        yard.calls->close(g_steal_pointer(&yard.store));
}

struct store *yard_open(bool accepting, bool privileged)
{
    return store_open(&(struct store_options){
        yard.root, .identity = yard.identity, .accepting = accepting, .privileged = privileged,
        .keep_seconds = yard.keep_seconds, .keep_every_seconds = yard.keep_every_seconds});
}

void yard_reopen(bool accepting, bool privileged)
{
    close_store();
    yard.store = yard_open(accepting, privileged);
    yard.calls = yard.store->calls;
}

static void add_store(void)
{
    g_autofree char *location = g_build_filename(yard.base, "root", NULL);
    g_free(yard.root);
    g_free(yard.identity);
    assert_true(store_identify(&(struct store_options){location, .accepting = true}, &yard.root,
                               &yard.identity, NULL));
    assert_return_code(chdir(yard.root), errno);
    yard_reopen(true, false);
}

static void make_base(void)
{
    umask(022);
    yard.base = g_mkdtemp_full(g_strdup("/dev/shm/spate-store-XXXXXX"), 0755);
    assert_non_null(yard.base);
}

void yard_on_tmpfs(void)
{
    make_base();
    add_store();
}

void yard_on_ext4(const char *mkfs_options)
{
    yard_needs_root();
    make_base();
    image = g_strconcat(yard.base, ".image", NULL);
    yard_shell(
        "truncate -s 96M %s; mkfs.ext4 -qF -b 4096 -m 0 %s %s >/dev/null; mount -o loop %s %s",
        image, mkfs_options, image, image, yard.base);
    add_store();
}

static int remove_path(const char *path, const struct stat *state, int kind, struct FTW *place)
{
    (void)state;
    (void)kind;
    (void)place;
    return remove(path);
}

void yard_empty(void)
{
    assert_return_code(chdir("/"), errno);
    assert_return_code(nftw(yard.root, remove_path, 16, FTW_DEPTH | FTW_PHYS), errno);
    add_store();
}

void yard_cut_power(void)
{
    uint32_t without_flushing = 2;
    int fd = open(yard.base, O_RDONLY | O_CLOEXEC);
    assert_return_code(ioctl(fd, SHUT_DOWN, &without_flushing), errno);
    close(fd);
}

void yard_restore_power(void)
{
    assert_return_code(chdir("/"), errno);
    yard_reopen(true, false);
    yard_shell("umount %s; mount -o loop %s %s", yard.base, image, yard.base);
    assert_return_code(chdir(yard.root), errno);
}

int yard_teardown(void **state)
{
    (void)state;
    if (!yard.base)
        return 0;
    close_store();
    assert_return_code(chdir("/"), errno);
    if (image)
        yard_shell("umount -l %s; rm %s", yard.base, image);
    yard_shell("chmod -R u+rwx %s; rm -rf %s", yard.base, yard.base);
    g_slist_free_full(g_steal_pointer(&kept_paths), g_free);
    g_free(g_steal_pointer(&image));
    g_free(yard.base);
    g_free(yard.root);
    g_free(yard.identity);
    yard = (struct yard){0};
    return 0;
}

void yard_write(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_return_code(fd, errno);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);
}

bool yard_holds(const char *path, const char *text)
{
    g_autofree char *found = NULL;
    size_t length;
    return g_file_get_contents(path, &found, &length, NULL) && length == strlen(text) &&
           strcmp(found, text) == 0;
}

struct stat yard_stat(const char *path)
{
    struct stat state;
    assert_return_code(lstat(path, &state), errno);
    return state;
}

bool yard_exists(const char *path)
{
    struct stat state;
    return lstat(path, &state) == 0;
}

void yard_assert_time(const char *path, struct timespec time)
{
    assert_int_equal(yard_stat(path).st_mtim.tv_sec, time.tv_sec);
    assert_int_equal(yard_stat(path).st_mtim.tv_nsec, time.tv_nsec);
}

void yard_assert_mode(const char *path, mode_t mode)
{
    assert_int_equal(yard_stat(path).st_mode & ALLPERMS, mode);
}

unsigned yard_count_files(const char *path, const char *text)
{
    unsigned count = 0;
    GQueue waiting = G_QUEUE_INIT;
    for (char *next = g_strdup(path); next; next = g_queue_pop_head(&waiting)) {
        g_autoptr(GDir) directory = g_dir_open(next, 0, NULL);
        for (const char *name; directory && (name = g_dir_read_name(directory));)
            g_queue_push_tail(&waiting, g_build_filename(next, name, NULL));
        count += g_file_test(next, G_FILE_TEST_IS_REGULAR) && (!text || yard_holds(next, text));
        g_free(next);
    }
    return count;
}

void yard_assert_no_litter(void)
{
    g_autoptr(GDir) staging = g_dir_open(".spate/staging", 0, NULL);
    const char *name = g_dir_read_name(staging);
    if (name)
        fail_msg("litter: %s", name);
    assert_int_equal(yard_count_files(".spate/shards", NULL), 0);
}

struct item yard_item(const char *key)
{
    struct store_lookup lookup = {.key = key};
    yard.calls->stat(yard.store, &lookup, 1);
    return lookup.item;
}

void yard_assert_landed(const struct store_op *op)
{
    struct item found = yard_item(op->key);
    assert_int_equal(op->error, 0);
    assert_int_not_equal(op->landed.fingerprint.changed_ns, 0);
    assert_true(item_matches(&op->landed, &found));
    assert_int_equal(op->landed.link_group, found.link_group);
}

struct store_description yard_describe(const char *key)
{
    static _Thread_local uint8_t buffer[256 * 1024];
    size_t length = sizeof(buffer);
    struct store_description description = {key, yard_item(key), .want_content = true};
    assert_int_equal(yard.calls->describe(yard.store, &description, 1, buffer, &length), 1);
    return description;
}

static struct store_op op_for(enum store_op_kind kind, const char *key, enum item_type type,
                              mode_t mode)
{
    return (struct store_op){
        .kind = kind,
        .key = key,
        .attributes = {type, mode, geteuid(), getegid(), YARD_TIME},
        .expected = yard_item(key),
    };
}

struct store_op yard_put(const char *key, const char *text)
{
    struct store_op op = op_for(STORE_PUT, key, ITEM_FILE, 0644);
    op.attributes.size = strlen(text);
    op.content = (struct bytes){(const uint8_t *)text, strlen(text)};
    return op;
}

struct store_op yard_directory(const char *key, mode_t mode)
{
    return op_for(STORE_DIRECTORY, key, ITEM_DIRECTORY, mode);
}

struct store_op yard_link(const char *key, const char *link_key)
{
    struct store_op op = op_for(STORE_LINK, key, ITEM_FILE, 0644);
    op.link_key = link_key;
    op.link_fingerprint = yard_item(link_key).fingerprint;
    op.link_fingerprint.changed_ns = 0;
    return op;
}

struct store_op yard_adopt(const char *key, mode_t mode)
{
    return op_for(STORE_ADOPT, key, yard_item(key).type, mode);
}

struct store_op yard_move(const char *key, const char *from)
{
    struct store_op op = op_for(STORE_MOVE, key, yard_item(from).type, 0640);
    op.link_key = from;
    op.link_fingerprint = yard_item(from).fingerprint;
    return op;
}

struct store_op yard_remove(const char *key)
{
    return (struct store_op){.kind = STORE_REMOVE, .key = key, .expected = yard_item(key)};
}

struct store_op yard_large(const char *key, uint64_t size, bool sparse)
{
    struct store_op op = op_for(STORE_PUT, key, ITEM_FILE, 0644);
    op.content_from = CONTENT_WRITTEN;
    op.attributes.size = size;
    op.attributes.sparse = sparse;
    return op;
}

struct store_op yard_copy(const char *key, const char *from)
{
    struct store_description description = yard_describe(from);
    assert_int_equal(description.error, 0);
    return (struct store_op){
        .kind = description.attributes.type == ITEM_DIRECTORY ? STORE_DIRECTORY : STORE_PUT,
        .key = key,
        .attributes = description.attributes,
        .xattrs = description.xattrs,
        .content = description.content,
        .expected = yard_item(key),
    };
}

struct store_op **yard_pointers(struct store_op *ops, size_t count)
{
    struct store_op **pointers = g_new(struct store_op *, count);
    for (size_t i = 0; i < count; i++)
        pointers[i] = &ops[i];
    return pointers;
}

void yard_stage(struct store_op *ops, size_t count)
{
    g_autofree struct store_op **pointers = yard_pointers(ops, count);
    yard.calls->stage(yard.store, pointers, count);
}

void yard_publish(struct store_op *ops, size_t count)
{
    g_autofree struct store_op **pointers = yard_pointers(ops, count);
    yard.calls->prepare(yard.store, pointers, count);
    yard.calls->commit(yard.store, pointers, count);
    yard.calls->flush(yard.store, pointers, count);
    yard.calls->release(yard.store, pointers, count);
    for (size_t i = 0; i < count; i++) {
        if (ops[i].kept_as)
            kept_paths = g_slist_prepend(kept_paths, ops[i].kept_as);
    }
}

int yard_land(struct store_op *ops, size_t count)
{
    yard_stage(ops, count);
    yard_publish(ops, count);
    for (size_t i = 0; i < count; i++) {
        if (ops[i].error != 0)
            return ops[i].error;
    }
    return 0;
}
