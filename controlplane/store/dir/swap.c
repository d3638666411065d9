#include "controlplane/store/dir/swap.h"

#include "controlplane/store/dir/aside.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SWAP_PREFIX "swap-"
#define HASHED "sha256=" /* no escaped key has an equals sign */

enum {
    LABEL_MAX = 176, /* what the prefix and four numbers leave of a name */
};

struct swap_name {
    char text[NAME_MAX + 1];
};

char *swap_label(const char *key)
{
    char *label = g_uri_escape_string(key, NULL, true);
    if (strlen(label) <= LABEL_MAX)
        return label;
    g_free(label);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    return g_strconcat(HASHED, hash, NULL);
}

char *swap_key_of_label(const char *label)
{
    char *key = g_uri_unescape_string(label, NULL);
    if (key && key[0] != '\0' && key_is_valid(key))
        return key;
    g_free(key);
    return NULL;
}

static struct swap_name name_of(const struct swap *swap)
{
    struct swap_name name;
    snprintf(name.text, sizeof(name.text),
             SWAP_PREFIX "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%.*s", swap->serial,
             swap->inode, swap->judged, swap->time, LABEL_MAX, swap->label);
    return name;
}

bool swap_parse(const char *name, struct swap *swap)
{
    if (!g_str_has_prefix(name, SWAP_PREFIX))
        return false;
    uint64_t *fields[] = {&swap->serial, &swap->inode, &swap->judged, &swap->time};
    const char *rest = name + strlen(SWAP_PREFIX);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        char *end;
        *fields[i] = g_ascii_strtoull(rest, &end, 16);
        if (*end != '-')
            return false;
        rest = end + 1;
    }
    g_strlcpy(swap->label, rest, sizeof(swap->label));
    return strcmp(name_of(swap).text, name) == 0;
}

/* Deletes what the swap's name holds if that is our own or what was judged, and else keeps it. */
static int put_away(struct visit *visit, const struct swap *swap, const char *key,
                    struct kept *kept)
{
    struct swap_name name = name_of(swap);
    struct statx state;
    int result = node_look(visit->staging, name.text, &state);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (state.stx_ino == swap->inode || node_digest(&state) == swap->judged)
        return node_remove(visit->staging, name.text);
    return aside_keep(visit, name.text, key, swap, kept);
}

static int exchange(struct visit *visit, const char *name, const char *key)
{
    return or_errno(
        renameat2(visit->staging, name, visit->parent, visit_name(key), RENAME_EXCHANGE));
}

/* Gives the new item its plain name in staging again. */
static int take_back(struct visit *visit, struct staged *staged, const struct swap *swap)
{
    struct swap_name name = name_of(swap);
    struct statx state;
    int result = node_look(visit->staging, name.text, &state);
    if (result == 0 && state.stx_ino != swap->inode)
        return -ESTALE;
    if (result == 0)
        result = or_errno(
            renameat(visit->staging, name.text, visit->staging, staged_name(swap->serial).text));
    staged->named = result == 0;
    return result;
}

/*
 * Without RENAME_EXCHANGE the old item gets the swap's name first: as a second name if it can, so
 * that the key is never absent. While the new item has its plain name, it has not been published.
 */
static int replace_in_steps(struct visit *visit, struct staged *staged, const struct swap *swap,
                            const char *key)
{
    struct swap_name name = name_of(swap);
    const char *leaf = visit_name(key);
    if (staged->type != ITEM_DIRECTORY &&
        (linkat(visit->parent, leaf, visit->staging, name.text, 0) == 0 || swap->judged)) {
        int result = or_errno(
            renameat(visit->staging, staged_name(staged->serial).text, visit->parent, leaf));
        staged->named = result < 0;
        if (result < 0)
            unlinkat(visit->staging, name.text, 0);
        return result;
    }
    int result = or_errno(renameat(visit->parent, leaf, visit->staging, name.text));
    if (result < 0)
        return result;
    result = staged_place(visit, staged, leaf);
    if (result < 0)
        node_move(visit->staging, name.text, visit->parent, leaf);
    return result;
}

static int replace(struct visit *visit, struct staged *staged, const struct swap *swap,
                   const char *key, struct kept *kept)
{
    struct swap_name name = name_of(swap);
    int result = staged->named ? or_errno(renameat(visit->staging, staged_name(staged->serial).text,
                                                   visit->staging, name.text))
                               : node_link(staged->fd, visit->staging, name.text);
    if (result < 0)
        return result;
    staged->named = false;

    result = exchange(visit, name.text, key);
    if (result < 0) {
        int taken = take_back(visit, staged, swap);
        if (taken < 0 || result != -EINVAL)
            return taken < 0 ? taken : result;
        result = replace_in_steps(visit, staged, swap, key);
        return result < 0 ? result : put_away(visit, swap, key, kept);
    }
    /* If it cannot be kept, it goes back. Failing that too, it waits here for recovery. */
    result = put_away(visit, swap, key, kept);
    if (result < 0 && exchange(visit, name.text, key) == 0)
        take_back(visit, staged, swap);
    return result;
}

/* Moving a directory to another parent needs permission to write to it. Returns what to close. */
static int hold_to_move(struct visit *visit, int directory, const char *name,
                        const struct statx *state, struct hold *hold)
{
    int fd = S_ISDIR(state->stx_mode) ? node_open_path(directory, name) : -1;
    if (fd >= 0)
        hold_take(visit->store->holds, hold, fd, S_IWUSR);
    return fd;
}

int swap_replace(struct visit *visit, struct staged *staged, const char *key,
                 const struct statx *found, bool keep, struct kept *kept)
{
    int result = visit_staging(visit);
    if (result < 0)
        return result;
    struct swap swap = {
        .serial = staged->serial,
        .inode = staged->fingerprint.id,
        .judged = keep || S_ISDIR(found->stx_mode) ? 0 : node_digest(found),
        .time = g_get_real_time() / G_USEC_PER_SEC,
    };
    g_autofree char *label = swap_label(key);
    g_strlcpy(swap.label, label, sizeof(swap.label));

    struct hold hold = {0};
    int held = hold_to_move(visit, visit->parent, visit_name(key), found, &hold);
    result = replace(visit, staged, &swap, key, kept);
    hold_release(&hold);
    node_close(&held);
    return result;
}

/* Undoes the first step of replace_in_steps(). False if the old item must be kept aside instead. */
static bool give_back(struct visit *visit, const char *name, const struct statx *old,
                      const char *key)
{
    struct statx present;
    int result = visit_look(visit, key, &present);
    if (result == 0)
        return present.stx_ino == old->stx_ino && unlinkat(visit->staging, name, 0) == 0;
    return result == -ENOENT && visit->parent >= 0 && visit_change_parent(visit) == 0 &&
           node_move(visit->staging, name, visit->parent, visit_name(key)) == 0;
}

int swap_recover(struct visit *visit, const struct swap *swap, const char *key, struct kept *kept)
{
    struct swap_name name = name_of(swap);
    struct statx state;
    struct statx unpublished;
    int result = node_look(visit->staging, name.text, &state);
    if (result < 0)
        return result;
    g_autofree char *label = swap_label(key);
    struct hold hold = {0};
    int held = hold_to_move(visit, visit->staging, name.text, &state, &hold);
    if (node_look(visit->staging, staged_name(swap->serial).text, &unpublished) < 0 ||
        strcmp(label, swap->label) != 0 || !give_back(visit, name.text, &state, key))
        result = put_away(visit, swap, key, kept);
    hold_release(&hold);
    node_close(&held);
    return result;
}
