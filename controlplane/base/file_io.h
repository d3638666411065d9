/* Blocking calls that see a file's I/O through to its end. They fail with a negative errno. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The count is less than `length` only where the file ends. */
ssize_t file_read(int fd, void *data, size_t length, uint64_t offset);
int file_write(int fd, const void *data, size_t length, uint64_t offset);

/*
 * Syncs a file and drops its cached pages, so that reads tell what the disk has. The kernel keeps a
 * page whose write has failed as if it had been written.
 */
int file_forget_cache(int fd);
/* Drops only the folios that lie within the first `length` bytes; 0 stands for all. */
int file_forget_front(int fd, uint64_t length);

/* Makes the name `path` durable. Sets errno too. */
int file_sync_name(const char *path);
/* The same, but a directory that cannot be opened, or that has no fsync, is no failure. */
int file_try_to_sync_name(const char *path);
