/* The file is two words: the count, and its complement. */
#include "controlplane/catalog/receipt.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

struct receipt {
    int fd;
    GMutex lock;
    uint64_t commits;
};

struct receipt *receipt_open(const char *catalog_path)
{
    g_autofree char *path = g_build_filename(catalog_path, "receipt", NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    uint64_t words[2];

    if (fd < 0)
        return NULL;

    struct receipt *receipt = g_new0(struct receipt, 1);

    receipt->fd = fd;
    g_mutex_init(&receipt->lock);
    if (pread(fd, words, sizeof(words), 0) == sizeof(words) && words[0] == ~words[1])
        receipt->commits = GUINT64_FROM_LE(words[0]);
    return receipt;
}

void receipt_close(struct receipt *receipt)
{
    close(receipt->fd);
    g_mutex_clear(&receipt->lock);
    g_free(receipt);
}

uint64_t receipt_commits(struct receipt *receipt)
{
    g_mutex_lock(&receipt->lock);
    uint64_t commits = receipt->commits;
    g_mutex_unlock(&receipt->lock);
    return commits;
}

void receipt_raise(struct receipt *receipt, uint64_t commits)
{
    const uint64_t words[2] = {GUINT64_TO_LE(commits), ~GUINT64_TO_LE(commits)};

    g_mutex_lock(&receipt->lock);
    if (commits > receipt->commits && pwrite(receipt->fd, words, sizeof(words), 0) == sizeof(words))
        receipt->commits = commits;
    g_mutex_unlock(&receipt->lock);
}
