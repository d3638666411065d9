#include "controlplane/store/dir/swap.h"

#include "controlplane/store/dir/aside.h"
#include "controlplane/store/dir/history.h"
#include "controlplane/store/dir/retire.h"
#include "controlplane/store/dir/writers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SWAP_PREFIX "swap" /* then H for `to_history`, and M for `for_move` */
#define HASHED "sha256="   /* no escaped key has an equals sign */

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
             SWAP_PREFIX "%s%s-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%.*s",
             swap->to_history ? "H" : "", swap->for_move ? "M" : "", swap->serial, swap->inode,
             swap->judged, swap->time, LABEL_MAX, swap->label);
    return name;
}

bool swap_parse(const char *name, struct swap *swap)
{
    if (!g_str_has_prefix(name, SWAP_PREFIX))
        return false;
    uint64_t *fields[] = {&swap->serial, &swap->inode, &swap->judged, &swap->time};
    const char *rest = name + strlen(SWAP_PREFIX);
    swap->to_history = *rest == 'H';
    rest += swap->to_history;
    swap->for_move = *rest == 'M';
    rest += swap->for_move;
    if (*rest++ != '-')
        return false;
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

static uint64_t judgement_of(const struct statx *state)
{
    return S_ISDIR(state->stx_mode) ? state->stx_ino : node_digest(state);
}

/* What the swap's name holds is a conflict, unless it is our own or what was judged. */
static int put_away(struct visit *visit, const struct swap *swap, const char *key,
                    struct kept *kept)
{
    struct swap_name name = name_of(swap);
    struct statx state;
    int result = node_look(visit->staging, name.text, &state);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    bool judged = judgement_of(&state) == swap->judged &&
                  !(visit->spares_writers && S_ISREG(state.stx_mode) &&
                    writers_have_open(visit, visit->staging, name.text));
    if (judged && swap->to_history && !S_ISDIR(state.stx_mode))
        return retire(visit, name.text, &state, key, swap->time);
    if (judged || state.stx_ino == swap->inode) {
        result = node_remove(visit->staging, name.text);
        if (result != -ENOTEMPTY && result != -EEXIST)
            return result;
    }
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
    bool disposable = swap->judged && !swap->to_history;
    if (staged->type != ITEM_DIRECTORY &&
        (linkat(visit->parent, leaf, visit->staging, name.text, 0) == 0 || disposable)) {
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
        visit->has_left_trace |= result == 0;
        return result < 0 ? result : put_away(visit, swap, key, kept);
    }
    /* If it cannot be kept, it goes back. Failing that too, it waits here for recovery. */
    result = put_away(visit, swap, key, kept);
    if (result < 0 && exchange(visit, name.text, key) == 0)
        take_back(visit, staged, swap);
    else
        visit->has_left_trace = true;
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

static struct swap plan(struct visit *visit, uint64_t serial, const char *key,
                        const struct statx *found, enum fate fate)
{
    struct swap swap = {
        .serial = serial,
        .judged = fate == FATE_CONFLICT ? 0 : judgement_of(found),
        .time = history_time(visit),
        .to_history =
            fate == FATE_DELETED || (fate == FATE_OVERWRITTEN && history_needs(visit, found)),
    };
    g_autofree char *label = swap_label(key);
    g_strlcpy(swap.label, label, sizeof(swap.label));
    return swap;
}

int swap_replace(struct visit *visit, struct staged *staged, const char *key,
                 const struct statx *found, enum fate fate, struct kept *kept)
{
    int result = visit_staging(visit);
    if (result < 0)
        return result;
    struct swap swap = plan(visit, staged->serial, key, found, fate);
    swap.inode = staged->fingerprint.id;
    struct hold hold = {0};
    int held = hold_to_move(visit, visit->parent, visit_name(key), found, &hold);
    result = replace(visit, staged, &swap, key, kept);
    hold_release(&hold);
    node_close(&held);
    return result;
}

/* Gives what the key holds the swap's name, moves in `successor` if there is one, and tidies up. */
static int vacate(struct visit *visit, const struct swap *swap, const char *key, int directory,
                  const char *successor, struct kept *kept)
{
    struct swap_name name = name_of(swap);
    const char *leaf = visit_name(key);
    int result = or_errno(renameat(visit->parent, leaf, visit->staging, name.text));
    if (result < 0)
        return result;
    if (successor)
        result = node_move(directory, successor, visit->parent, leaf);
    if (result == 0) {
        result = put_away(visit, swap, key, kept);
        if (result < 0 && successor)
            node_move(visit->parent, leaf, directory, successor);
    }
    /* If it cannot go back either, it waits here for recovery. */
    int returned = result < 0 ? node_move(visit->staging, name.text, visit->parent, leaf) : 0;
    if (returned == -EEXIST)
        put_away(visit, swap, key, kept);
    visit->has_left_trace |= returned < 0;
    return result;
}

static int hold_and_vacate(struct visit *visit, const struct swap *swap, const char *key,
                           const struct statx *found, int directory, const char *successor,
                           struct kept *kept)
{
    int result = visit_staging(visit);
    if (result < 0)
        return result;
    struct hold hold = {0};
    int held = hold_to_move(visit, visit->parent, visit_name(key), found, &hold);
    result = vacate(visit, swap, key, directory, successor, kept);
    hold_release(&hold);
    node_close(&held);
    return result;
}

int swap_move_over(struct visit *visit, int directory, const char *name, const char *key,
                   const struct statx *found, enum fate fate, struct kept *kept)
{
    struct swap swap = plan(visit, visit->store->serial++, key, found, fate);
    swap.for_move = true;
    return hold_and_vacate(visit, &swap, key, found, directory, name, kept);
}

int swap_remove(struct visit *visit, const char *key, const struct statx *found, enum fate fate,
                struct kept *kept)
{
    struct swap swap = plan(visit, visit->store->serial++, key, found, fate);
    return hold_and_vacate(visit, &swap, key, found, -1, NULL, kept);
}

int swap_remove_name(struct visit *visit, const char *key, const struct statx *found,
                     struct kept *kept)
{
    struct swap swap = plan(visit, visit->store->serial++, key, found, FATE_CONFLICT);
    swap.inode = found->stx_ino;
    return hold_and_vacate(visit, &swap, key, found, -1, NULL, kept);
}

/* Undoes the first step of replace_in_steps(). Fails if the old item cannot go back. */
static int give_back(struct visit *visit, const char *name, const struct statx *old,
                     const char *key)
{
    struct statx present;
    int result = visit_look(visit, key, &present);
    if (result == 0)
        return present.stx_ino == old->stx_ino ? or_errno(unlinkat(visit->staging, name, 0))
                                               : -EEXIST;
    if (result == -ENOENT && visit->parent >= 0)
        result = visit_change_parent(visit);
    return result < 0 ? result : node_move(visit->staging, name, visit->parent, visit_name(key));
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
    if (!swap->for_move)
        result = node_look(visit->staging, staged_name(swap->serial).text, &unpublished);
    if (result == 0)
        result =
            strcmp(label, swap->label) == 0 ? give_back(visit, name.text, &state, key) : -ENOENT;
    if (result < 0 && !store_error_may_pass(result))
        result = put_away(visit, swap, key, kept);
    hold_release(&hold);
    node_close(&held);
    return result;
}
