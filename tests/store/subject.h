/*
 * A store of any kind under test, and a user's hand in it, which does not go through the store.
 * Each call asserts its success.
 */
#pragma once

#include "controlplane/store/store.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* One at a time. */
extern struct subject {
    struct store_options options;
    struct store *store;
    const struct store_calls *calls;
} subject;

/* Each test gets a new replica beneath `location`. */
void subject_choose(const char *location, struct bucket_access access);
int subject_setup(void **state);
int subject_teardown(void **state);
#define subject_test(test) cmocka_unit_test_setup_teardown(test, subject_setup, subject_teardown)

/* As a daemon does at its start, up to `recover`. */
void subject_reopen(void);
/* Frees it at the teardown. */
void *subject_keep(void *memory);

struct bytes text_bytes(const char *text);
/* It lasts until the teardown. */
struct bytes random_bytes(size_t length);
void assert_same_bytes(struct bytes found, struct bytes expected);

/* Paths are from the store's root, and may be Spate's own. */
void hand_write(const char *path, struct bytes content);
void hand_remove(const char *path);
/* Without data if there is nothing. It lasts until the teardown. */
struct bytes hand_read(const char *path);
/* With `text` NULL, nothing. */
void assert_holds(const char *path, const char *text);

struct item subject_item(const char *key);
/* Its xattrs and content last until the teardown. */
struct store_description subject_describe(const char *key, struct item expected);

/* These expect what the key holds now. */
struct store_op op_of_kind(enum store_op_kind kind, const char *key);
struct store_op op_put(const char *key, const char *text);
struct store_op op_written(const char *key, uint64_t size);
struct store_op op_adopt(const char *key);
struct store_op op_move(const char *key, const char *from);

typedef void batch_call(struct store *store, struct store_op *const *ops, size_t count);
void subject_call(batch_call *call, struct store_op *ops, size_t count);
/* From `prepare` to `release`. `kept_as` lasts until the teardown. */
void subject_publish(struct store_op *ops, size_t count);
/* Stages and publishes. Returns the op's error. */
int subject_land(struct store_op *op);
/* It has succeeded, and `landed` is what a look finds. */
void assert_landed(const struct store_op *op);
/* What it did not expect is kept aside; or, in a flat store, is still there and has failed it. */
void assert_not_lost(const struct store_op *op, const char *text);
