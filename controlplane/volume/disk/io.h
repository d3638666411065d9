/* Blocking calls on files. Those that return an int give 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    IO_PAGE = 4096,
    /* The page cache may hold this much of a file as one unit, aligned to its size. */
    IO_FOLIO_MAX = 2 * 1024 * 1024,
};

/* What lies past the end reads as zeros. */
int io_read(int fd, void *data, size_t length, uint64_t offset);
/* Accepts a negative number. */
void io_close(int *fd);

/* Whether a write to the page cache is only a copy, and waits for no server. */
bool io_is_local(int fd);
/*
 * Sets O_DIRECT, but only where the kernel drops cached pages when such a write ends. For a block
 * device it does not, so a reader that raced with the write would leave stale ones.
 */
bool io_go_direct(int fd);
/* Clears it. False if it was not set. */
bool io_go_cached(int fd);

/*
 * These give a descriptor or a negative errno. While one of them is open, io_open_alone() of that
 * file gives -EBUSY. A write that is out keeps its descriptor open, even after a kill.
 */
int io_open_alone(const char *path, int flags);
/* The same file for writing, with flags and a report of errors of its own. One at a time. */
int io_reopen(int fd);
