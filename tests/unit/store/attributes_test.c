/* What arrives exactly, and what is dropped. */
#include "controlplane/store/xattrs.h"
#include "tests/unit/store/yard.h"

#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"

static void assert_alike(const char *left, const char *right)
{
    struct store_description one = yard_describe(left);
    g_autoptr(GBytes) xattrs = g_bytes_new(one.xattrs.data, one.xattrs.length);
    g_autoptr(GBytes) content = g_bytes_new(one.content.data, one.content.length);
    struct store_description other = yard_describe(right);
    g_autoptr(GBytes) other_xattrs = g_bytes_new(other.xattrs.data, other.xattrs.length);
    g_autoptr(GBytes) other_content = g_bytes_new(other.content.data, other.content.length);
    assert_true(g_bytes_equal(xattrs, other_xattrs) && g_bytes_equal(content, other_content));
    assert_int_equal(yard_stat(left).st_mode, yard_stat(right).st_mode);
    assert_int_equal(yard_stat(left).st_uid, yard_stat(right).st_uid);
    assert_int_equal(yard_stat(left).st_gid, yard_stat(right).st_gid);
    yard_assert_time(right, yard_stat(left).st_mtim);
}

static void set_xattr(const char *path, const char *name)
{
    assert_return_code(lsetxattr(path, name, "v\0v", 3, 0), errno);
}

static bool has_xattr(const char *path, const char *name)
{
    return lgetxattr(path, name, NULL, 0) >= 0;
}

static unsigned land_copy(const char *key, const char *from, bool adopt)
{
    struct store_op op = yard_copy(key, from);
    if (adopt && op.kind == STORE_PUT)
        op.kind = STORE_ADOPT;
    yard_land(&op, 1);
    yard_assert_landed(&op);
    return op.dropped;
}

static void every_type_arrives_exactly(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_reopen(true, true);
    yard_shell("echo text > file; : > empty; mkdir directory to; mkfifo fifo; ln -s /no/where link;"
               "chown -h 12:34 file directory fifo link; chmod 6751 file; chmod 3770 directory;"
               "setfacl -m u:56:r file fifo directory; setfacl -dm g:78:rx directory to;"
               "chgrp 90 to; chmod g+s to; touch -h -d '1903-01-01 00:00:00.000000001' file link;"
               "touch -d '2400-01-01 00:00:00.999999999' fifo directory");
    set_xattr("file", "user.a");
    set_xattr("file", "security.a");
    set_xattr("directory", "user.a");
    set_xattr("link", "trusted.a");
    const char *keys[] = {"file", "empty", "directory", "fifo", "link"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *copy = g_strconcat("to/", keys[i], NULL);
        assert_int_equal(land_copy(copy, keys[i], false), 0);
        assert_alike(keys[i], copy);

        assert_int_equal(yard_describe(copy).error, 0);
        struct item before = yard_item(copy);
        assert_int_equal(land_copy(copy, keys[i], true), 0);
        struct item after = yard_item(copy);
        assert_true(item_matches(&before, &after));
    }
    assert_true(has_xattr("to/link", "trusted.a") && has_xattr("to/fifo", ACCESS_ACL));
    assert_true(has_xattr("to/file", "user.a") && !has_xattr("to/empty", ACCESS_ACL));
    yard_assert_no_litter();
}

static void adopting_removes_what_the_source_lacks(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_shell("echo x | tee file file2 >/dev/null; mkdir directory directory2; chown 5:6 *2;"
               "setfacl -m u:56:rwx *2; setfacl -dm u:56:rwx directory2");
    set_xattr("file", "user.stays");
    set_xattr("file2", "user.goes");
    set_xattr("directory2", "user.goes");
    ino_t inode = yard_stat("file2").st_ino;
    assert_int_equal(land_copy("file2", "file", true), 0);
    assert_int_equal(land_copy("directory2", "directory", true), 0);
    assert_alike("file", "file2");
    assert_alike("directory", "directory2");
    assert_int_equal(yard_stat("file2").st_ino, inode);
}

static struct store_op adoption_with_same_xattrs(void)
{
    struct store_op op = yard_copy("seed", "file");
    op.kind = STORE_ADOPT;
    op.has_xattrs_already = true;
    return op;
}

static void a_seed_with_the_same_xattrs_still_takes_the_rest(void **state)
{
    (void)state;
    const char *differences[] = {"true",         "chmod 600 seed",   "chown 5 seed",
                                 "chgrp 6 seed", "touch -d @1 seed", "chmod u+s seed"};
    yard_on_ext4("");
    yard_write("file", "x");
    set_xattr("file", "user.a");
    for (size_t i = 0; i < G_N_ELEMENTS(differences); i++) {
        yard_shell("rm -f seed; cp -a file seed; %s", differences[i]);
        struct store_op op = adoption_with_same_xattrs();
        yard_land(&op, 1);
        yard_assert_landed(&op);
        assert_alike("file", "seed");
    }

    yard_shell("chmod u+s file seed");
    struct store_op setid = adoption_with_same_xattrs();
    assert_int_equal(yard_land(&setid, 1), 0);
    assert_int_equal(setid.dropped, 1U << DROPPED_SETID);
    assert_false(yard_stat("seed").st_mode & S_ISUID);
}

static void an_xattr_set_since_the_description_is_not_adopted(void **state)
{
    (void)state;
    yard_on_tmpfs();
    yard_write("file", "x");
    for (int knows_change_time = 0; knows_change_time < 2; knows_change_time++) {
        yard_shell("rm -f seed; cp -a file seed");
        assert_int_equal(yard_describe("seed").error, 0);
        struct store_op op = adoption_with_same_xattrs();
        if (!knows_change_time)
            op.expected.fingerprint.changed_ns = 0;
        yard_shell("setfacl -m u:56:r seed");
        assert_int_equal(yard_land(&op, 1), knows_change_time ? -ESTALE : 0);
        assert_int_equal(has_xattr("seed", ACCESS_ACL), knows_change_time);
    }
}

static void nothing_is_inherited_from_the_root(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_shell("rm -r .spate/staging; setfacl -dm u:56:rwx . .spate; chmod g+s . .spate");
    umask(077);
    struct store_op op = yard_put("file", "x");
    assert_int_equal(yard_land(&op, 1), 0);
    yard_assert_mode("file", 0644);
    yard_assert_mode(".spate/staging", 0700);
    assert_false(has_xattr("file", ACCESS_ACL));
}

static void privileges_need_the_option(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_shell("touch file; mkdir directory; chmod 6755 file; chmod 2755 directory");
    set_xattr("file", "security.a");
    set_xattr("file", "trusted.a");
    set_xattr("file", "user.a");
    assert_int_equal(land_copy("copy", "file", false), 1 << DROPPED_SETID | 1 << DROPPED_XATTR);
    yard_assert_mode("copy", 0755);
    assert_true(has_xattr("copy", "user.a"));
    assert_false(has_xattr("copy", "security.a") || has_xattr("copy", "trusted.a"));
    assert_int_equal(land_copy("directory2", "directory", false), 0);
    yard_assert_mode("directory2", 02755);

    /* To chown, -1 means "as it is": root's. */
    yard_reopen(true, true);
    struct store_op op = yard_put("nobodys", "");
    op.attributes.owner = UINT32_MAX;
    op.attributes.mode = 04755;
    assert_int_equal(yard_land(&op, 1), 0);
    assert_int_equal(op.dropped, 1 << DROPPED_OWNER | 1 << DROPPED_SETID);
    yard_assert_mode("nobodys", 0755);
}

static void land_what_others_own(void)
{
    yard_reopen(true, true);
    const mode_t modes[][2] = {{06755, 0755}, {0660, 0600}, {0604, 0600}, {0664, 0644}};
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        struct store_op op = yard_put("file", "x");
        op.attributes.owner = op.attributes.group = 7;
        op.attributes.mode = modes[i][0];
        assert_int_equal(yard_land(&op, 1), 0);
        assert_int_equal(op.dropped, 1 << DROPPED_OWNER | 1 << (i ? DROPPED_MODE : DROPPED_SETID));
        yard_assert_mode("file", modes[i][1]);
    }
    yard_shell("touch shared; setfacl --set u::rw,u:56:rw,g::r,o::- shared");
    struct store_op op = yard_copy("copy", "shared");
    op.attributes.group = 7;
    assert_int_equal(yard_land(&op, 1), 0);
    assert_int_equal(op.dropped, 1 << DROPPED_OWNER | 1 << DROPPED_ACL);
    yard_shell("getfacl -cn copy | xargs | grep -qx "
               "'user::rw- user:56:rw- group::--- mask::rw- other::---'");
}

static void a_dropped_owner_grants_nobody_more(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_as_user(land_what_others_own);
}

static void land_without_xattrs(void)
{
    yard_shell("touch file; setfacl --set u::rw,u:56:rw,g:57:-,g::r,o::r file");
    set_xattr("file", "user.a");
    struct store_op op = yard_copy("copy", "file");
    yard_lack(LACKS_XATTRS);
    assert_int_equal(yard_land(&op, 1), 0);
    assert_int_equal(op.dropped, 1 << DROPPED_ACL | 1 << DROPPED_XATTR | 1 << DROPPED_MODE);
    yard_assert_mode("file", 0664);
    yard_assert_mode("copy", 0640);
    assert_int_equal(yard_describe("copy").error, 0);
}

static void a_dropped_acl_grants_nobody_more(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_in_child(land_without_xattrs);
}

static void what_does_not_fit_is_dropped(void **state)
{
    (void)state;
    yard_on_ext4("");
    static const uint8_t zeros[20000];
    struct xattr xattrs[] = {{"user.large", {zeros, sizeof(zeros)}},
                             {"user.small", {zeros, 1}},
                             {ACCESS_ACL, {zeros, 7}}};
    g_autoptr(GByteArray) packed = g_byte_array_new();
    assert_int_equal(xattrs_pack(xattrs, 3, packed), 0);
    struct store_op ops[] = {yard_put("file", "x"), yard_directory("directory", 0755)};
    for (size_t i = 0; i < 2; i++) {
        ops[i].xattrs = (struct bytes){packed->data, packed->len};
        ops[i].attributes.modified.tv_sec = 1LL << 40;
        yard_land(&ops[i], 1);
        yard_assert_landed(&ops[i]);
        assert_int_equal(ops[i].dropped, 1 << DROPPED_XATTR | 1 << DROPPED_TIME | 1 << DROPPED_ACL |
                                             1 << DROPPED_MODE);
        assert_true(has_xattr(ops[i].key, "user.small"));
    }
    yard_assert_mode("file", 0600);
}

static void dress_read_only_things(void)
{
    yard_shell("touch file; mkdir directory; setfacl -m u:56:r file directory");
    set_xattr("file", "user.a");
    set_xattr("directory", "user.a");
    yard_shell("chmod 444 file; chmod 0 directory; touch old; chmod 400 old");
    assert_int_equal(land_copy("file2", "file", false), 0);
    assert_int_equal(land_copy("old", "file", true), 0);
    assert_int_equal(land_copy("directory2", "directory", false), 0);
    assert_int_equal(land_copy("directory2", "directory", false), 0);
    assert_alike("file", "file2");
    assert_alike("file", "old");
    assert_alike("directory", "directory2");
    yard_assert_mode("directory", 0);
    assert_true(has_xattr("old", "user.a"));
}

static void read_only_things_take_xattrs(void **state)
{
    (void)state;
    yard_on_ext4("");
    yard_as_user(dress_read_only_things);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        yard_test(every_type_arrives_exactly),
        yard_test(adopting_removes_what_the_source_lacks),
        yard_test(a_seed_with_the_same_xattrs_still_takes_the_rest),
        yard_test(an_xattr_set_since_the_description_is_not_adopted),
        yard_test(nothing_is_inherited_from_the_root),
        yard_test(privileges_need_the_option),
        yard_test(a_dropped_owner_grants_nobody_more),
        yard_test(a_dropped_acl_grants_nobody_more),
        yard_test(what_does_not_fit_is_dropped),
        yard_test(read_only_things_take_xattrs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
