/* What Spate keeps in a directory or beside an image, and the system's files that it reads. */
#include "controlplane/config/place.h"
#include "controlplane/feed/mounts.h"
#include "controlplane/store/dir/acl.h"
#include "controlplane/store/dir/bookmark.h"
#include "controlplane/store/dir/memo.h"
#include "controlplane/store/dir/moments.h"
#include "controlplane/store/dir/swap.h"
#include "controlplane/store/forms.h"
#include "controlplane/store/mark.h"
#include "controlplane/store/s3/profile.h"
#include "controlplane/store/xattrs.h"
#include "controlplane/volume/disk/look.h"
#include "controlplane/volume/disk/slots.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <unistd.h>

enum {
    BOOKMARK_SUM_AT = 16,
    SECTOR = 512,
};

static struct bytes bytes_in(const GByteArray *array)
{
    return (struct bytes){array->data, array->len};
}

static bool read_mark(struct bytes input, struct encoder *again)
{
    g_autofree char *text = fuzz_text(input);
    g_autofree char *identity = NULL;

    if (mark_parse(text, "", &identity) != 0)
        return false;
    fuzz_put_text(again, mark_format(identity));
    return true;
}

static void sow_mark(struct encoder *out)
{
    fuzz_put_text(out, mark_format("0f8fad5b-d9cb-469f-a165-70867728950e"));
    fuzz_seed_encoded(out);
}

static bool read_moments(struct bytes input, struct encoder *again)
{
    g_autoptr(GArray) moments = moments_new();

    (void)again;
    fuzz_file("moments", input);
    if (moments_read(fuzz_directory_fd(), moments) != 0)
        return false;
    g_assert_cmpuint(moments_last(moments, 5000), <=, 5000);
    moments_set_spacing(moments, 60, 5000);
    moments_forget_before(moments, 4000);
    return true;
}

static void sow_moments(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("spate journal 1\n3600 3600\n7200 60\n");
}

static int copy_memo(void *log, struct memo *memo)
{
    memo_encode(memo, log);
    g_free(memo);
    return 0;
}

/* The input is one record, whose checksum comes first. */
static bool read_memo(struct bytes input, struct encoder *again)
{
    g_autoptr(GByteArray) log = g_byte_array_new();
    uint64_t offset = 0;
    uint32_t sum;

    if (input.length >= sizeof(sum)) {
        sum = crc32_gzip_refl(0, input.data + sizeof(sum), input.length - sizeof(sum));
        memcpy((uint8_t *)input.data, &sum, sizeof(sum));
    }

    int fd = open(fuzz_file("log", input), O_RDONLY | O_CLOEXEC);

    memo_read_log(fd, &offset, input.length, copy_memo, log);
    close(fd);
    encode_raw(again, log->data, log->len);
    return log->len > 0;
}

static void sow_memo(struct encoder *out)
{
    g_autoptr(GByteArray) log = g_byte_array_new();

    memo_encode(&(struct memo){MEMO_STATE, "a/b", SAMPLE_ITEM, true, SAMPLE_ATTRIBUTES, "target",
                               fuzz_bytes_of("xattrs")},
                log);
    encode_raw(out, log->data, log->len);
    fuzz_seed_encoded(out);
}

static bool read_bookmark(struct bytes input, struct encoder *again)
{
    const size_t body_at = BOOKMARK_SUM_AT + sizeof(uint64_t);
    struct bookmark bookmark;

    (void)again;
    if (input.length >= body_at)
        fuzz_mend_checksum((uint8_t *)input.data + BOOKMARK_SUM_AT, input.data + body_at,
                           input.length - body_at);
    fuzz_file("mark", input);
    if (!bookmark_read(fuzz_directory_fd(), "mark", &bookmark))
        return false;
    g_assert(bookmark.reached.offset < bookmark.size);
    g_free(bookmark.key);
    return true;
}

static void sow_bookmark(struct encoder *out)
{
    bookmark_write(fuzz_directory_fd(), "seed", &(struct bookmark){"a/b", {{1}}, 9, true, {4, 5}});

    int fd = openat(fuzz_directory_fd(), "seed", O_RDONLY | O_CLOEXEC);

    fuzz_seed(out->start, read(fd, out->start, out->end - out->start));
    close(fd);
}

static bool read_swap(struct bytes input, struct encoder *again)
{
    g_autofree char *name = fuzz_text(input);
    struct swap swap;

    (void)again;
    if (!swap_parse(name, &swap))
        return false;
    g_free(swap_key_of_label(swap.label));
    return true;
}

static void sow_swap(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("swapHM-1-2f-3-65000000-a%2Fb");
}

/* A file's xattrs, from a peer or a journal, go to a bucket and come back. */
static bool read_xattrs(struct bytes input, struct encoder *again)
{
    g_autoptr(GByteArray) there = g_byte_array_new(), back = g_byte_array_new();
    struct guise object = {.xattrs = there}, file = {.xattrs = back};
    struct attributes attributes = {ITEM_FILE, 0644};

    (void)again;
    if (form_object("key", &attributes, input, &object) != 0)
        return false;
    g_assert_true(xattrs_are_valid(input) && xattrs_are_valid(bytes_in(there)));
    g_assert_cmpint(form_file("key", &object.attributes, bytes_in(there), 0, 0, &file), ==, 0);
    g_assert_true(xattrs_are_valid(bytes_in(back)));
    return true;
}

static void sow_xattrs(struct encoder *out)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    struct xattr xattrs[] = {
        {"user.colour", fuzz_bytes_of("red")},          {"user.Odd", fuzz_bytes_of("\1\xff")},
        {FORM_TAGS_XATTR, fuzz_bytes_of("a=b")},        {ACL_ACCESS_XATTR, fuzz_bytes_of("acl")},
        {FORM_TYPE_XATTR, fuzz_bytes_of("text/plain")},
    };

    (void)out;
    xattrs_pack(xattrs, G_N_ELEMENTS(xattrs), packed);
    fuzz_seed(packed->data, packed->len);
}

static bool read_acl(struct bytes input, struct encoder *again)
{
    uint8_t *acl = (uint8_t *)input.data;

    (void)again;
    acl_mode_without(acl, input.length, 0664);
    acl_narrow_for_other_group(acl, input.length, 0664);
    acl_follow_mode(acl, input.length, 0640);
    return true;
}

static void sow_acl(struct encoder *out)
{
    /* A version, and for each entry a tag, permissions and an id. */
    static const uint16_t acl[] = {2, 0, 1, 6,  0, 0, 2, 4,  7, 0, 4,
                                   4, 0, 0, 16, 6, 0, 0, 32, 4, 0, 0};

    (void)out;
    fuzz_seed(acl, sizeof(acl));
}

/* The input is damage to two saves: a sector, a place in it, and whether to flip or to revert. */
static bool read_slots(struct bytes input, struct encoder *again)
{
    static uint8_t older[SLOTS_BYTES], both[SLOTS_BYTES], content[SLOT_CONTENT_MAX];
    struct slots slots = {.seed = 1};
    size_t length;

    (void)again;
    slots_format(&slots, both);
    for (size_t save = 1; save <= 3; save++) {
        memcpy(older, both, SLOTS_BYTES);
        memset(content, (int)save, save * 1000);
        slots_pack(&slots, content, save * 1000, both + !slots.current * SLOT_BYTES);
    }
    for (struct decoder in = fuzz_decoder(input); decoder_has_more(&in);) {
        size_t sector = decode_byte(&in) * SECTOR, place = decode_byte(&in);

        if (place == 0)
            memcpy(both + sector, older + sector, SECTOR);
        else
            both[sector + place * 2]++;
    }
    slots = (struct slots){.seed = 1};
    if (!slots_load(&slots, both, content, &length))
        return false;
    g_assert(length == 2000 || length == 3000);
    for (size_t i = 0; i < length; i++)
        g_assert(content[i] == length / 1000);
    return true;
}

static void sow_slots(struct encoder *out)
{
    (void)out;
    fuzz_seed("\1\0\x81\0", 4);
}

static bool read_look(struct bytes input, struct encoder *again)
{
    struct decoder in = fuzz_decoder(input);
    struct look look = look_decode(&in);

    look_encode(again, &look);
    g_assert(encoded_length(again) <= LOOK_BYTES_MAX);
    return !in.failed;
}

static void sow_look(struct encoder *out)
{
    look_encode(out, &(struct look){true, false, 4096, 11, 1, 2, 3});
    fuzz_seed_encoded(out);
}

static bool read_mounts(struct bytes input, struct encoder *again)
{
    g_autofree char *table = fuzz_text(input);

    /* The kernel writes a backslash only before octal digits, and GLib warns of one at the end. */
    for (char *at = table; (at = strchr(at, '\\')); at++)
        *at = g_ascii_isdigit(at[1]) ? *at : '_';

    g_autoptr(owned_places) places = places_parse(table);
    struct tree_mounts mounts = tree_mounts_parse(table, "/data");

    (void)again;
    tree_mounts_clear(&mounts);
    return places_overlap(places, "/data", "/srv/a b");
}

static void sow_mounts(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                   "2 1 8:1 /data/x /srv/a\\040b rw shared:1 - ext4 /dev/sda1 rw\n"
                   "3 1 0:9 / /data/n rw - nfs4 host:/n rw\n");
}

static bool read_profile(struct bytes input, struct encoder *again)
{
    const char *path = fuzz_file("aws", input);
    struct profile profile;
    GError *error = NULL;

    (void)again;
    if (g_strcmp0(g_getenv("AWS_CONFIG_FILE"), path) != 0) {
        g_setenv("AWS_CONFIG_FILE", path, true);
        g_setenv("AWS_SHARED_CREDENTIALS_FILE", path, true);
    }

    bool is_read = profile_read(&profile, "one", &error);

    profile_clear(&profile);
    return fuzz_verdict(is_read, &error);
}

static void sow_profile(struct encoder *out)
{
    (void)out;
    fuzz_seed_text("[profile \"one\"]\r\nservices = s ; note\n[services s]\ns3 =\n"
                   "  endpoint_url = 'x'\n[one]\nregion=r\n");
}

const struct fuzz_parser fuzz_parsers[] = {
    {"mark", read_mark, sow_mark},
    {"moments", read_moments, sow_moments},
    {"memo", read_memo, sow_memo},
    {"bookmark", read_bookmark, sow_bookmark},
    {"swap", read_swap, sow_swap},
    {"xattrs", read_xattrs, sow_xattrs},
    {"acl", read_acl, sow_acl},
    {"slots", read_slots, sow_slots},
    {"look", read_look, sow_look},
    {"mounts", read_mounts, sow_mounts},
    {"profile", read_profile, sow_profile},
    {0},
};
