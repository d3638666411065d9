#include "tests/store/subject.h"

#include "controlplane/store/s3/client.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    CONTENT_MAX = 128 << 20,
    DESCRIPTION_ROOM = 256 * 1024,
};

struct subject subject;

static const char *base;
static GPtrArray *kept;
static struct s3_client *hand; /* NULL for a directory */
static const char *hand_root;  /* a path, or a prefix of objects' names */

void *subject_keep(void *memory)
{
    g_ptr_array_add(kept, memory);
    return memory;
}

void subject_choose(const char *location, struct bucket_access access)
{
    base = location;
    subject.options.access = access;
}

void subject_reopen(void)
{
    g_autoptr(GError) error = NULL;
    uint64_t free_bytes;

    if (subject.store)
        subject.calls->close(subject.store);
    subject.store = store_open(&subject.options);
    subject.calls = subject.store->calls;
    if (!subject.calls->check(subject.store, &free_bytes, &error))
        fail_msg("check: %s", error->message);
}

static void ready_hand(const char *location)
{
    hand_root = location;
    if (!store_is_bucket(location))
        return;

    const char *bucket = location + strlen("s3://");
    const char *slash = strchr(bucket, '/');

    hand = s3_client_new(subject_keep(g_strndup(bucket, slash - bucket)), &subject.options.access);
    hand_root = slash + 1;
}

int subject_setup(void **state)
{
    static unsigned number;
    g_autoptr(GError) error = NULL;
    char *canonical;
    char *identity;

    (void)state;
    kept = g_ptr_array_new_with_free_func(g_free);
    subject.options = (struct store_options){subject_keep(g_strdup_printf("%s/%u", base, ++number)),
                                             subject.options.access, .accepting = true};
    ready_hand(subject.options.location);
    if (!store_identify(&subject.options, &canonical, &identity, &error))
        fail_msg("identify: %s", error->message);
    subject.options.location = subject_keep(canonical);
    subject.options.identity = subject_keep(identity);
    subject_reopen();
    assert_int_equal(subject.calls->recover(subject.store, NULL, 0), 0);
    return 0;
}

int subject_teardown(void **state)
{
    (void)state;
    subject.calls->close(g_steal_pointer(&subject.store));
    g_clear_pointer(&hand, s3_client_free);
    g_ptr_array_unref(kept);
    return 0;
}

struct bytes text_bytes(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

struct bytes random_bytes(size_t length)
{
    size_t count = length / sizeof(uint64_t) + 1;
    uint64_t *words = subject_keep(g_new(uint64_t, count));
    uint64_t word = g_random_int();

    for (size_t i = 0; i < count; i++)
        words[i] = word = word * 6364136223846793005U + 1;
    return (struct bytes){(const uint8_t *)words, length};
}

void assert_same_bytes(struct bytes found, struct bytes expected)
{
    assert_int_equal(found.length, expected.length);
    assert_true(found.length == 0 || memcmp(found.data, expected.data, found.length) == 0);
}

static char *hand_path(const char *path)
{
    return subject_keep(g_strconcat(hand_root, "/", path, NULL));
}

static struct bytes hand_request(const char *method, const char *path, struct bytes body)
{
    struct s3_request request;
    struct bytes reply = {0};

    s3_request_init(&request, method, hand_path(path));
    request.body = body;
    request.reply_max = CONTENT_MAX;
    s3_perform(hand, (struct s3_request *[]){&request}, 1);
    if (request.error && request.error != -ENOENT)
        fail_msg("%s %s: %s", method, path, request.problem);
    if (!request.error && request.reply && request.reply->len > 0)
        reply.data = subject_keep(g_byte_array_steal(request.reply, &reply.length));
    else if (!request.error)
        reply = text_bytes("");
    s3_request_clear(&request);
    return reply;
}

void hand_write(const char *path, struct bytes content)
{
    if (hand) {
        assert_non_null(hand_request("PUT", path, content).data);
        return;
    }
    assert_return_code(
        g_mkdir_with_parents(subject_keep(g_path_get_dirname(hand_path(path))), 0755), errno);

    int fd = open(hand_path(path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    assert_int_equal(write(fd, content.data, content.length), content.length);
    close(fd);
}

void hand_remove(const char *path)
{
    if (hand)
        hand_request("DELETE", path, (struct bytes){0});
    else
        assert_return_code(unlink(hand_path(path)), errno);
}

struct bytes hand_read(const char *path)
{
    char *content = NULL;
    size_t length = 0;

    assert_non_null(path);
    if (hand)
        return hand_request("GET", path, (struct bytes){0});
    g_file_get_contents(hand_path(path), &content, &length, NULL);
    return (struct bytes){subject_keep(content), length};
}

void assert_holds(const char *path, const char *text)
{
    struct bytes content = hand_read(path);
    const char *found = subject_keep(g_strndup((const char *)content.data, content.length));

    if (g_strcmp0(found, text) != 0)
        fail_msg("%s holds %.40s, not %s", path,
                 found ? (char *)subject_keep(g_strescape(found, NULL)) : "nothing",
                 text ? text : "nothing");
}

struct item subject_item(const char *key)
{
    struct store_lookup lookup = {.key = key};

    subject.calls->stat(subject.store, &lookup, 1);
    assert_int_equal(lookup.error, 0);
    return lookup.item;
}

struct store_description subject_describe(const char *key, struct item expected)
{
    size_t length = DESCRIPTION_ROOM;
    uint8_t *buffer = subject_keep(g_malloc(length));
    struct store_description description = {key, expected,
                                            .want_content = expected.fingerprint.size < length / 2};

    assert_int_equal(subject.calls->describe(subject.store, &description, 1, buffer, &length), 1);
    return description;
}

struct store_op op_of_kind(enum store_op_kind kind, const char *key)
{
    static uint64_t edition;

    return (struct store_op){
        .kind = kind,
        .key = key,
        .attributes = {ITEM_FILE, 0644, geteuid(), getegid(), {1234567890, 123456789}},
        .expected = subject_item(key),
        .edition = {{++edition, 2, 3}},
    };
}

struct store_op op_put(const char *key, const char *text)
{
    struct store_op op = op_of_kind(STORE_PUT, key);

    op.content = text_bytes(text);
    op.attributes.size = op.content.length;
    return op;
}

struct store_op op_written(const char *key, uint64_t size)
{
    struct store_op op = op_of_kind(STORE_PUT, key);

    op.content_from = CONTENT_WRITTEN;
    op.attributes.size = size;
    return op;
}

struct store_op op_adopt(const char *key)
{
    struct store_op op = op_of_kind(STORE_ADOPT, key);

    op.attributes.size = op.expected.fingerprint.size;
    return op;
}

struct store_op op_move(const char *key, const char *from)
{
    struct store_op op = op_of_kind(STORE_MOVE, key);

    op.link_key = from;
    op.link_fingerprint = subject_item(from).fingerprint;
    op.attributes.size = op.link_fingerprint.size;
    return op;
}

void subject_call(batch_call *call, struct store_op *ops, size_t count)
{
    struct store_op **pointers = subject_keep(g_new(struct store_op *, count));

    for (size_t i = 0; i < count; i++)
        pointers[i] = &ops[i];
    call(subject.store, pointers, count);
}

void subject_publish(struct store_op *ops, size_t count)
{
    subject_call(subject.calls->prepare, ops, count);
    subject_call(subject.calls->commit, ops, count);
    subject_call(subject.calls->flush, ops, count);
    subject_call(subject.calls->release, ops, count);
    for (size_t i = 0; i < count; i++) {
        assert_null(ops[i].staged);
        subject_keep(ops[i].kept_as);
    }
}

int subject_land(struct store_op *op)
{
    subject_call(subject.calls->stage, op, 1);
    subject_publish(op, 1);
    return op->error;
}

void assert_landed(const struct store_op *op)
{
    struct item found = subject_item(op->key);

    assert_int_equal(op->error, 0);
    assert_true(item_matches(&op->landed, &found));
}

void assert_not_lost(const struct store_op *op, const char *text)
{
    bool is_spared = subject.store->is_flat && op->error == -ESTALE;

    assert_true(is_spared || op->error == 0);
    assert_holds(is_spared ? op->key : op->kept_as, text);
}
