/* Why a store's call fails: an errno, or one of these. */
#pragma once

#include <errno.h>
#include <stdbool.h>

enum {
    STORE_EUNREACHABLE = 4096,
    STORE_ESERVER,   /* it keeps failing, or answers nonsense */
    STORE_EARCHIVED, /* the object must be restored before it can be read */
    STORE_ENAME,     /* the bucket cannot hold a key of that name */
    STORE_ETAKEN,    /* the name stands for another key of the source here */
    STORE_EFULL,
    STORE_ETOOLARGE,
    STORE_EMETADATA,
    STORE_EMISMATCH,
    STORE_EPARTSIZE,
    STORE_EREFUSED, /* for a reason that has no number of its own */
    STORE_ELEASE,   /* in a cluster: the key may be another member's by now */
    STORE_EORDER,
    STORE_EFUTURE,
    STORE_EHOME,
    STORE_ERRORS,
};

/* The key, or a directory on its path, is no longer what it was. */
static inline bool store_error_is_change(int error)
{
    return error == -ESTALE || error == -ENOENT || error == -ENOTDIR || error == -ELOOP;
}

/* This process has run out of something, which says nothing of the key. */
static inline bool store_error_is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

/* Another try may succeed. A root that could not be read gives ENOMEDIUM. */
static inline bool store_error_may_pass(int error)
{
    return store_error_is_shortage(error) || error == -EIO || error == -ENOMEDIUM;
}

/* Of a listing. ESTALE is a failure there: it is NFS that has lost the directory's handle. */
static inline bool store_directory_has_vanished(const char *key, int error)
{
    return key[0] != '\0' && error != -ESTALE && store_error_is_change(error);
}

/* A store's error in words, for operators: "the disk is full". Static text. */
const char *store_strerror(int error);
