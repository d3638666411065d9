/* Why a store's call fails: an errno, or one of these. */
#pragma once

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
};

/* A store's error in words, for operators: "the disk is full". Static text. */
const char *store_strerror(int error);
