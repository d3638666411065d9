/*
 * Between a MongoDB feed and its reader. libmongoc's calls cannot be cut short, so the reader's
 * thread may outlive feed_close(). It reaches the listener only through these, which then do
 * nothing.
 */
#pragma once

#include "controlplane/feed/mongodb_events.h"

struct mongodb_feed;

/* Waits for room among the batches that are not yet kept. False once the feed is closed. */
bool mongodb_feed_await_room(struct mongodb_feed *feed);
/* Waits that many microseconds. The same. */
bool mongodb_feed_rest(struct mongodb_feed *feed, int64_t pause);

/* The ticket of the latest flush that has no answer yet, or 0. */
uint64_t mongodb_feed_wanted_flush(struct mongodb_feed *feed);
void mongodb_feed_flushed(struct mongodb_feed *feed, uint64_t ticket);

/* Takes the harvest's keys, and `position`. */
void mongodb_feed_give(struct mongodb_feed *feed, struct mongodb_harvest *harvest,
                       GBytes *position);
void mongodb_feed_gap(struct mongodb_feed *feed);

/* The stream has answered. */
void mongodb_feed_heard(struct mongodb_feed *feed);
void mongodb_feed_failed(struct mongodb_feed *feed, const GError *error);
/* Has status say for a day why there are scans. News is logged too. */
void mongodb_feed_notice(struct mongodb_feed *feed, const char *notice, bool is_news);

struct mongodb_reader;

/* Takes `address`. `position` may be NULL. */
struct mongodb_reader *mongodb_reader_new(struct mongodb_feed *feed,
                                          struct mongodb_address *address, const char *location,
                                          GBytes *position);
/* Has it a place to go on from? Only before it runs. */
bool mongodb_reader_has_place(const struct mongodb_reader *reader);
/* Until the feed is closed. Then it frees the reader. */
void mongodb_reader_run(struct mongodb_reader *reader);
