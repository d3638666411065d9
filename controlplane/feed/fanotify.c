/*
 * One mark for each directory. A mark on the whole file system would put every neighbour's writes,
 * and Spate's own, into the same bounded queue.
 */
#include "controlplane/feed/notifier.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/statfs.h>
#include <unistd.h>

#define EVENTS                                                                          \
    (FAN_CREATE | FAN_DELETE | FAN_RENAME | FAN_MODIFY | FAN_CLOSE_WRITE | FAN_ATTRIB | \
     FAN_MOVE_SELF | FAN_DELETE_SELF | FAN_ONDIR | FAN_EVENT_ON_CHILD)

/* An id is the file system's, then the handle's type, then the handle. */
enum {
    ID_TYPE = sizeof(fsid_t),
    ID_HANDLE = ID_TYPE + sizeof(int),
};

union handle_room {
    struct file_handle handle;
    char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static const struct notice_bit BITS[] = {
    {FAN_CREATE, NOTICE_CREATED},      {FAN_DELETE, NOTICE_DELETED},
    {FAN_RENAME, NOTICE_RENAMED},      {FAN_MODIFY, NOTICE_WRITTEN},
    {FAN_CLOSE_WRITE, NOTICE_CLOSED},  {FAN_ATTRIB, NOTICE_ATTRIBUTES},
    {FAN_ONDIR, NOTICE_OF_DIRECTORY},  {FAN_MOVE_SELF | FAN_DELETE_SELF, NOTICE_SELF_GONE},
    {FAN_Q_OVERFLOW, NOTICE_OVERFLOW}, {0, 0},
};

static int open_queue(void)
{
    int queue = fanotify_init(FAN_CLASS_NOTIF | FAN_REPORT_DFID_NAME | FAN_UNLIMITED_MARKS |
                                  FAN_CLOEXEC | FAN_NONBLOCK,
                              O_RDONLY);

    return queue < 0 ? -errno : queue;
}

static void make_id(struct watch_id *id, const void *file_system, const struct file_handle *handle)
{
    memcpy(id->bytes, file_system, ID_TYPE);
    memcpy(id->bytes + ID_TYPE, &handle->handle_type, sizeof(int));
    memcpy(id->bytes + ID_HANDLE, handle->f_handle, handle->handle_bytes);
    id->length = ID_HANDLE + handle->handle_bytes;
}

static int identify(int directory, struct watch_id *id)
{
    union handle_room found = {.handle.handle_bytes = MAX_HANDLE_SZ};
    struct statfs file_system;
    int mount;

    if (fstatfs(directory, &file_system) < 0 ||
        name_to_handle_at(directory, "", &found.handle, &mount, AT_EMPTY_PATH) < 0)
        return -errno;
    make_id(id, &file_system.f_fsid, &found.handle);
    return 0;
}

static int watch(int queue, int directory, struct watch_id *id)
{
    int result = identify(directory, id);

    if (result == 0 && fanotify_mark(queue, FAN_MARK_ADD, EVENTS, directory, ".") < 0)
        return -errno;
    return result;
}

/* Only its handle leads to a directory that has left the tree. */
static int open_by_id(int root, const struct watch_id *id)
{
    union handle_room wanted = {.handle.handle_bytes = id->length - ID_HANDLE};
    int mount = openat(root, ".", O_RDONLY | O_CLOEXEC);

    if (mount < 0)
        return -errno;
    memcpy(&wanted.handle.handle_type, id->bytes + ID_TYPE, sizeof(int));
    memcpy(wanted.handle.f_handle, id->bytes + ID_HANDLE, wanted.handle.handle_bytes);
    int directory = open_by_handle_at(mount, &wanted.handle, O_PATH | O_DIRECTORY | O_CLOEXEC);
    close(mount);
    return directory;
}

static void unwatch(int queue, int root, const struct watch_id *id)
{
    struct watch_id found = {0};
    int directory = open_by_id(root, id);

    if (directory < 0)
        return;
    /* A handle from a nested mount could mean another directory in the root's file system. */
    if (identify(directory, &found) == 0 && found.length == id->length &&
        memcmp(found.bytes, id->bytes, id->length) == 0)
        fanotify_mark(queue, FAN_MARK_REMOVE, EVENTS, directory, ".");
    close(directory);
}

static bool is_watching(int queue, int directory)
{
    /* Removing an event that was never asked for changes nothing, and fails without a mark. */
    return fanotify_mark(queue, FAN_MARK_REMOVE, FAN_ACCESS, directory, ".") == 0;
}

static void parse_entry(const struct fanotify_event_info_fid *record, struct notice_entry *entry)
{
    const struct file_handle *handle = (const void *)record->handle;
    const char *name = (const char *)handle->f_handle + handle->handle_bytes;

    make_id(&entry->directory, &record->fsid, handle);
    entry->name =
        record->hdr.info_type == FAN_EVENT_INFO_TYPE_DFID || strcmp(name, ".") == 0 ? "" : name;
}

static void parse_records(const char *at, const char *end, struct notice *notice)
{
    while (at < end) {
        const struct fanotify_event_info_fid *record = (const void *)at;

        switch (record->hdr.info_type) {
        case FAN_EVENT_INFO_TYPE_OLD_DFID_NAME:
            parse_entry(record, &notice->from);
            break;
        case FAN_EVENT_INFO_TYPE_NEW_DFID_NAME:
        case FAN_EVENT_INFO_TYPE_DFID_NAME:
        case FAN_EVENT_INFO_TYPE_DFID:
            parse_entry(record, &notice->at);
            break;
        default:
            break;
        }
        at += record->hdr.len;
    }
}

static int read_notices(int queue, struct notice_reader *reader)
{
    _Alignas(uint64_t) char buffer[NOTIFIER_READ_BYTES];
    ssize_t length = read(queue, buffer, sizeof(buffer));

    if (length < 0)
        return errno == EAGAIN ? 0 : -errno;
    for (const char *at = buffer; at < buffer + length; reader->count++) {
        struct fanotify_event_metadata event;

        /* Events are aligned to four bytes, and their masks need eight. */
        memcpy(&event, at, sizeof(event));
        if (event.vers != FANOTIFY_METADATA_VERSION)
            return -EPROTO;

        struct notice notice = {.what = notice_translate(BITS, event.mask)};
        parse_records(at + event.metadata_len, at + event.event_len, &notice);
        reader->take(reader->context, &notice);
        at += event.event_len;
    }
    return length > NOTIFIER_READ_BYTES - NOTIFIER_EVENT_BYTES_MAX;
}

const struct notifier fanotify_notifier = {
    .name = "fanotify",
    .open = open_queue,
    .watch = watch,
    .unwatch = unwatch,
    .is_watching = is_watching,
    .read = read_notices,
};
