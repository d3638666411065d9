#include "controlplane/feed/notifier.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Without IN_MASK_ADD, watching a directory again clears its mask for an instant. */
#define EVENTS                                                                                 \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | \
     IN_DELETE_SELF | IN_ONLYDIR | IN_MASK_ADD)

enum {
    /* A rename is two events, and those of other processes can come between them. */
    PARTNER_DISTANCE_MAX = 64,
    PARTNER_WAIT_MS = 1,
};

static const struct notice_bit BITS[] = {
    {IN_CREATE, NOTICE_CREATED},
    {IN_DELETE, NOTICE_DELETED},
    {IN_MOVE, NOTICE_RENAMED},
    {IN_MODIFY, NOTICE_WRITTEN},
    {IN_CLOSE_WRITE, NOTICE_CLOSED},
    {IN_ATTRIB, NOTICE_ATTRIBUTES},
    {IN_ISDIR, NOTICE_OF_DIRECTORY},
    {IN_MOVE_SELF | IN_DELETE_SELF, NOTICE_SELF_GONE},
    {IN_UNMOUNT, NOTICE_UNMOUNTED},
    {IN_Q_OVERFLOW, NOTICE_OVERFLOW},
    {0, 0},
};

struct events {
    int queue;
    size_t length;
    _Alignas(struct inotify_event) char bytes[NOTIFIER_READ_BYTES + 8 * NOTIFIER_EVENT_BYTES_MAX];
};

static int open_queue(void)
{
    int queue = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    return queue < 0 ? -errno : queue;
}

static void make_id(struct watch_id *id, int descriptor)
{
    id->length = sizeof(descriptor);
    memcpy(id->bytes, &descriptor, sizeof(descriptor));
}

static int watch(int queue, int directory, struct watch_id *id)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", directory);
    int descriptor = inotify_add_watch(queue, path, EVENTS);
    if (descriptor < 0)
        return -errno;
    make_id(id, descriptor);
    return 0;
}

static void unwatch(int queue, int root, const struct watch_id *id)
{
    int descriptor;

    (void)root;
    memcpy(&descriptor, id->bytes, sizeof(descriptor));
    inotify_rm_watch(queue, descriptor);
}

static struct inotify_event *event_at(struct events *events, size_t offset)
{
    return (void *)(events->bytes + offset);
}

static size_t after(struct events *events, size_t offset)
{
    return offset + sizeof(struct inotify_event) + event_at(events, offset)->len;
}

static bool read_more(struct events *events)
{
    if (sizeof(events->bytes) - events->length < NOTIFIER_EVENT_BYTES_MAX ||
        poll(&(struct pollfd){events->queue, POLLIN, 0}, 1, PARTNER_WAIT_MS) <= 0)
        return false;

    ssize_t length = read(events->queue, events->bytes + events->length, NOTIFIER_EVENT_BYTES_MAX);
    if (length > 0)
        events->length += (size_t)length;
    return length > 0;
}

/* The second half of the rename that begins at `offset`; NULL if it left the tree. */
static struct inotify_event *find_partner(struct events *events, size_t offset, bool *may_wait)
{
    uint32_t cookie = event_at(events, offset)->cookie;

    for (unsigned distance = 0; distance < PARTNER_DISTANCE_MAX; distance++) {
        offset = after(events, offset);
        if (offset == events->length && !(*may_wait && (*may_wait = read_more(events))))
            return NULL;

        struct inotify_event *event = event_at(events, offset);
        if (event->mask & IN_MOVED_TO && event->cookie == cookie)
            return event;
    }
    return NULL;
}

static void parse_entry(const struct inotify_event *event, struct notice_entry *entry)
{
    make_id(&entry->directory, event->wd);
    entry->name = event->len > 0 ? event->name : "";
}

static int read_notices(int queue, struct notice_reader *reader)
{
    struct events events;
    ssize_t length = read(queue, events.bytes, NOTIFIER_READ_BYTES);
    bool may_wait = true;

    if (length < 0)
        return errno == EAGAIN ? 0 : -errno;
    events.queue = queue;
    events.length = (size_t)length;
    for (size_t offset = 0; offset < events.length; offset = after(&events, offset)) {
        const struct inotify_event *event = event_at(&events, offset);
        struct notice notice = {.what = notice_translate(BITS, event->mask)};
        bool departs = event->mask & IN_MOVED_FROM;
        struct inotify_event *partner = departs ? find_partner(&events, offset, &may_wait) : NULL;

        parse_entry(event, departs ? &notice.from : &notice.at);
        if (partner) {
            parse_entry(partner, &notice.at);
            partner->mask = 0;
        }
        if (notice.what)
            reader->take(reader->context, &notice);
        reader->count++;
    }
    return length > NOTIFIER_READ_BYTES - NOTIFIER_EVENT_BYTES_MAX;
}

const struct notifier inotify_notifier = {
    .name = "inotify",
    .open = open_queue,
    .watch = watch,
    .unwatch = unwatch,
    .read = read_notices,
};
