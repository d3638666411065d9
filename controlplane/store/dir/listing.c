#include "controlplane/store/dir/listing.h"

#include "controlplane/store/dir/node.h"
#include "controlplane/store/key.h"
#include "controlplane/store/store.h"

#include <dirent.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    /* What all runs in the process may hold, beyond a page each. */
    RUN_BYTES_MAX = 32 << 20,
    /* A run is at most this many times what came before it, so that the first pages come soon. */
    RUN_GROWTH = 8,
    /* A job that is gathering cannot be stopped. */
    GATHER_MICROSECONDS_MAX = 500 * 1000,
    /* Its place in the run and in the sort's copy of that, its type and its end. */
    BYTES_BESIDE_A_NAME = 2 * sizeof(char *) + 2,
};

struct listing {
    int fd;
    size_t names_given;
    GPtrArray *run; /* NULL for the first page; each name is followed by its type */
    GStringChunk *run_text;
    size_t run_next;
    size_t run_bytes;
    size_t at;
    size_t length;
    _Alignas(struct dirent64) char entries[32 * 1024];
};

static atomic_size_t all_run_bytes;

struct listing *listing_new(int fd)
{
    struct listing *listing = g_new(struct listing, 1);
    memset(listing, 0, offsetof(struct listing, entries));
    listing->fd = fd;
    return listing;
}

static void drop_run(struct listing *listing)
{
    g_clear_pointer(&listing->run, g_ptr_array_unref);
    g_clear_pointer(&listing->run_text, g_string_chunk_free);
    all_run_bytes -= listing->run_bytes;
    listing->run_next = listing->run_bytes = 0;
}

void listing_free(struct listing *listing)
{
    drop_run(listing);
    close(listing->fd);
    g_free(listing);
}

int listing_fd(const struct listing *listing)
{
    return listing->fd;
}

static int read_name(struct listing *listing, const char **name, bool *is_file)
{
    if (listing->at == listing->length) {
        int length = or_errno(getdents64(listing->fd, listing->entries, sizeof(listing->entries)));
        if (length <= 0)
            return length;
        listing->at = 0;
        listing->length = length;
    }
    const struct dirent64 *entry = (const struct dirent64 *)(listing->entries + listing->at);
    listing->at += entry->d_reclen;
    *name = entry->d_name;
    *is_file = entry->d_type == DT_REG;
    return 1;
}

static int add_to_run(struct listing *listing)
{
    const char *name = "";
    bool is_file = false;
    int result = read_name(listing, &name, &is_file);
    if (result <= 0)
        return result;
    size_t length = strlen(name);
    char *kept = g_string_chunk_insert_len(listing->run_text, name, (gssize)length + 1);
    kept[length + 1] = (char)is_file;
    g_ptr_array_add(listing->run, kept);
    listing->run_bytes += length + BYTES_BESIDE_A_NAME;
    all_run_bytes += length + BYTES_BESIDE_A_NAME;
    return 1;
}

static bool run_may_grow(const struct listing *listing, int64_t deadline)
{
    size_t names = listing->run->len;
    return names == 0 || names % STORE_PAGE_MAX != 0 ||
           (names < listing->names_given * RUN_GROWTH && all_run_bytes < RUN_BYTES_MAX &&
            g_get_monotonic_time() < deadline);
}

static int gather_run(struct listing *listing)
{
    int64_t deadline = g_get_monotonic_time() + GATHER_MICROSECONDS_MAX;
    int result = 1;
    drop_run(listing);
    listing->run = g_ptr_array_new();
    listing->run_text = g_string_chunk_new(sizeof(listing->entries));
    while (result > 0 && run_may_grow(listing, deadline))
        result = add_to_run(listing);
    g_ptr_array_sort(listing->run, key_compare_pointed);
    return result < 0 ? result : listing->run->len > 0;
}

int listing_next(struct listing *listing, const char **name, bool *is_file)
{
    if (listing->names_given++ < STORE_PAGE_MAX)
        return read_name(listing, name, is_file);
    int result = listing->run && listing->run_next < listing->run->len ? 1 : gather_run(listing);
    if (result <= 0)
        return result;
    *name = listing->run->pdata[listing->run_next++];
    *is_file = (*name)[strlen(*name) + 1];
    return 1;
}
