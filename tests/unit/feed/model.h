/*
 * A feed on the directory "tree" of a yard, and a listener that knows the tree only by its hints
 * and scans. It lists a hinted directory only if the inode number is new. One at a time.
 */
#pragma once

#include "controlplane/feed/feed.h"
#include "tests/unit/store/yard.h"

extern struct model {
    struct feed *feed;
    /* Of what has been taken in since model_forget(). */
    GString *heard; /* a line for each array, like "|a|b|" */
    unsigned gaps;
    unsigned overflows;
} model;

/* Makes "tree" if it is missing, opens the feed, scans and settles. */
void model_open(enum feed_choice choice);
void model_close(void);
int model_teardown(void **state);
#define model_test(function) cmocka_unit_test_teardown(function, model_teardown)

/* Runs `body` in a new yard with each feed, on tmpfs and on ext4, and once without privileges. */
void model_everywhere(void (*body)(void));
/* Runs it with each feed on tmpfs, with mounts of its own. */
void model_with_each_feed(void (*body)(void));
/* What those two have chosen. */
extern enum feed_choice model_choice;

/* Takes in what the feed has said so far. */
void model_step(void);
/* Flushes and takes in until no scan is due. */
void model_settle(void);
void model_scan(void);
void model_forget(void);
/* Takes in, with no flush, until `heard` has the text. */
void model_await(const char *text);
bool model_heard(const char *text);

/* Keeps the feed's thread in its listener, so that notices pile up in the kernel. */
void model_stall(void);
void model_resume(void);

/* Settles first. */
void model_assert_equal(void);
/* `reason` is a part of the reason; NULL if there is to be none. */
void model_assert_state(const char *name, bool sees_all, const char *reason);
/* The feed sees all, and follows a new file in `directory` with no gap. */
void model_assert_follows(const char *directory);
