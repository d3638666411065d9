/* A store on a real file system, and what a user might do in it. Each call asserts its success. */
#pragma once

#include "controlplane/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    YARD_USER = 54321, /* the unprivileged uid and gid */
    YARD_MIB = 1 << 20,
};

/* What yard_lack() can take from the kernel. */
enum {
    LACKS_UNNAMED_FILES = 1,
    LACKS_RENAME_FLAGS = 2,
    LACKS_HARD_LINKS = 4,
    LACKS_XATTRS = 8,
    LACKS_RINGS = 16,
};

/* One at a time. The working directory is the store's root. */
extern struct yard {
    char *base; /* holds the root, and is outside the store */
    char *root;
    char *identity;
    uint64_t keep_seconds; /* for the next opening */
    uint64_t keep_every_seconds;
    struct store *store;
    const struct store_calls *calls;
} yard;

static const struct timespec YARD_TIME = {1234567890, 123456789};

/* The first two open a replica; those that need root skip the test without it. */
void yard_on_tmpfs(void);
void yard_on_ext4(const char *mkfs_options);
void yard_needs_root(void);
int yard_teardown(void **state);
#define yard_test(function) cmocka_unit_test_teardown(function, yard_teardown)

struct store *yard_open(bool accepting, bool privileged);
void yard_reopen(bool accepting, bool privileged);
/* Starts again with an empty replica on the same file system. */
void yard_empty(void);
/* Loses all that is not durable on ext4. Nobody else may have anything open there. */
void yard_cut_power(void);
void yard_restore_power(void);

/* In a child, with a store of its own; the second also without privileges. */
void yard_in_child(void (*body)(void));
void yard_as_user(void (*body)(void));
/* For a child: from now on the kernel refuses these as a lesser file system would. */
void yard_lack(unsigned features);
/* Runs `body` in a child, which stops before its system call number `calls`. 0 if it ends sooner.
 */
pid_t yard_run_until(void (*body)(void), unsigned lacking, unsigned calls);
void yard_resume(pid_t child);
void yard_kill(pid_t child);

void yard_shell(const char *format, ...) G_GNUC_PRINTF(1, 2);
void yard_write(const char *path, const char *text);
bool yard_holds(const char *path, const char *text);
struct stat yard_stat(const char *path);
bool yard_exists(const char *path);
void yard_assert_time(const char *path, struct timespec time);
void yard_assert_mode(const char *path, mode_t mode);
/* Regular files beneath `path`: all of them, or those that hold `text`. */
unsigned yard_count_files(const char *path, const char *text);
void yard_assert_no_litter(void);
/* All that can be known of a tree but `.spate`, as text to compare. The caller frees it. */
char *yard_snapshot(const char *path);

struct item yard_item(const char *key);
void yard_assert_landed(const struct store_op *op);
/* Its xattrs and content last until the next call. */
struct store_description yard_describe(const char *key);

/* Ops that expect what the key holds now. */
struct store_op yard_put(const char *key, const char *text);
struct store_op yard_directory(const char *key, mode_t mode);
struct store_op yard_link(const char *key, const char *link_key);
struct store_op yard_adopt(const char *key, mode_t mode);
struct store_op yard_move(const char *key, const char *from);
struct store_op yard_remove(const char *key);
struct store_op yard_large(const char *key, uint64_t size, bool sparse);
/* Reproduces `from` at `key`, as far as one description goes. */
struct store_op yard_copy(const char *key, const char *from);

/* The caller frees it. */
struct store_op **yard_pointers(struct store_op *ops, size_t count);
void yard_stage(struct store_op *ops, size_t count);
/* From `prepare` to `release`; frees and forgets `kept_as` at the teardown. */
void yard_publish(struct store_op *ops, size_t count);
/* Stages and publishes; returns the first error. */
int yard_land(struct store_op *ops, size_t count);
