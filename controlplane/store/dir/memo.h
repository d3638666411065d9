/* The journal's records. Each is true whether or not the change that it came before took place. */
#pragma once

#include "controlplane/store/dir/visit.h"

/* These numbers are stored. */
enum memo_kind {
    MEMO_BEGIN = 1, /* a log's first: the id is the moment of the log before it, or 0 */
    MEMO_STATE = 2, /* what the key held */
    MEMO_MOVE = 3,  /* the file with this id may have moved to the key */
};

/* One block, for g_free(). */
struct memo {
    enum memo_kind kind;
    const char *key;
    struct item item; /* without a change time */
    bool has_other_names;
    struct attributes attributes;
    const char *target; /* of a symbolic link; else empty */
    struct bytes xattrs;
};

/* Gives what a key holds now, which may be nothing. */
int memo_capture(struct visit *visit, const char *key, struct memo **memo);

void memo_encode(const struct memo *memo, GByteArray *log);

/* Takes the memo; a result other than 0 ends the reading. */
typedef int memo_handler(void *context, struct memo *memo);

/* Reads from `*offset` towards `end`, and leaves it after the last record that is whole and sound.
 */
int memo_read_log(int fd, uint64_t *offset, uint64_t end, memo_handler *handle, void *context);
