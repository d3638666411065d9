/*
 * What is in `.spate/partial/`: for each partial, its content as `N` and its bookmark as `N.mark`.
 * One that is *held* belongs to an op; the others may be dropped at any time. Any thread.
 */
#pragma once

#include "controlplane/store/dir/bookmark.h"
#include "controlplane/store/dir/visit.h"

struct partial_name {
    char text[24];
};

/* Only its holder changes it, and never its key or edition. */
struct partial {
    struct partial_name content;
    struct partial_name mark;
    struct bookmark bookmark;
    bool has_durable_names;
    uint64_t disk_bytes;
    int64_t used; /* seconds since 1970 */
    bool is_held;
};

struct partials *partials_new(void);
void partials_free(struct partials *partials);

/* Opens the directory with O_PATH. */
int partials_open(struct visit *visit);
int partial_open_content(struct visit *visit, const struct partial *partial, int flags);

/* Learns what the disk has, and removes all that cannot be resumed. */
void partials_load(struct visit *visit);

/* Both give one that is held, or NULL. A new one has no files yet. */
struct partial *partials_add(struct visit *visit, const struct store_op *op);
struct partial *partials_find(struct visit *visit, const struct store_op *op);

/* Each ends a hold. */
void partial_let_go(struct visit *visit, struct partial *partial);
void partial_drop(struct visit *visit, struct partial *partial);

/* Drops the oldest until so many bytes are freed, and returns how many; none if all are too few. */
uint64_t partials_make_room(struct visit *visit, uint64_t bytes);
/* Drops all, for a disk that is full. */
void partials_give_way(struct store *store);
void partials_expire(struct store *store);
