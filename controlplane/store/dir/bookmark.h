/* The record beside a partial's content: what it is a part of, and how much of it is durable. */
#pragma once

#include "controlplane/store/item.h"

struct bookmark {
    char *key; /* owned */
    struct edition edition;
    uint64_t size;
    bool sparse;
    struct checkpoint reached;
    struct fingerprint
        seal; /* of the content as it was left; zeros if it was still being written */
};

/* Durable on return, but for its name. One that a crash tears does not read. */
int bookmark_write(int directory, const char *name, const struct bookmark *bookmark);

/* False if it is damaged, or of another version. */
bool bookmark_read(int directory, const char *name, struct bookmark *bookmark);
