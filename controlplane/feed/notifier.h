/* What fanotify and inotify have in common: a queue of notices about watched directories. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    NOTIFIER_READ_BYTES = 64 * 1024,
    NOTIFIER_EVENT_BYTES_MIN = 16,
    NOTIFIER_EVENT_BYTES_MAX = 1024,
};

/* Names a watched directory, and no other even if its inode is used again. */
struct watch_id {
    uint32_t length;
    uint8_t bytes[12 + MAX_HANDLE_SZ];
};

/* The kernel may fold several into one notice, so neither their number nor their order is known. */
enum {
    NOTICE_CREATED = 1 << 0,
    NOTICE_DELETED = 1 << 1,
    NOTICE_RENAMED = 1 << 2,
    NOTICE_WRITTEN = 1 << 3,
    NOTICE_CLOSED = 1 << 4, /* after being open for writing */
    NOTICE_ATTRIBUTES = 1 << 5,
    NOTICE_OF_DIRECTORY = 1 << 6,
    NOTICE_SELF_GONE = 1 << 7, /* the watched directory was moved or deleted */
    NOTICE_UNMOUNTED = 1 << 8,
    NOTICE_OVERFLOW = 1 << 9,
};

struct notice_entry {
    struct watch_id directory; /* of length 0 for the unwatched end of a rename */
    const char *name;          /* empty for the directory itself */
};

struct notice {
    unsigned what;
    struct notice_entry at;
    struct notice_entry from; /* of a rename */
};

struct notice_reader {
    void (*take)(void *context, const struct notice *notice);
    void *context;
    unsigned count; /* of the kernel's events, so far */
};

/* `queue` is what `open` gave: it never blocks. `directory` and `root` may be O_PATH. */
struct notifier {
    const char *name;
    int (*open)(void);
    /* Watching a directory again gives the same id. */
    int (*watch)(int queue, int directory, struct watch_id *id);
    /* As far as it can. `root` is the tree's, or negative. */
    void (*unwatch)(int queue, int root, const struct watch_id *id);
    /* NULL where the end of a file system's watches comes as NOTICE_UNMOUNTED. */
    bool (*is_watching)(int queue, int directory);
    /* Takes one buffer of notices. Returns 0 if that emptied the queue, and 1 if it may not have.
     */
    int (*read)(int queue, struct notice_reader *reader);
};

extern const struct notifier fanotify_notifier;
extern const struct notifier inotify_notifier;

/* A row of a table from the kernel's bits to ours. The last row is all zeros. */
struct notice_bit {
    uint64_t kernel;
    unsigned what;
};

static inline unsigned notice_translate(const struct notice_bit *table, uint64_t mask)
{
    unsigned what = 0;

    for (; table->kernel; table++)
        what |= mask & table->kernel ? table->what : 0;
    return what;
}
