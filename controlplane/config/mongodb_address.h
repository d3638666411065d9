/*
 * What a MongoDB feed follows: mongodb[+srv]://[USER@]HOST[,HOST]/DATABASE.COLLECTION[?OPTIONS]. It
 * holds no secret: options name files on the daemon's machine.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct mongodb_address {
    char *driver_url; /* for libmongoc: without the collection, and the options below */
    char *database;
    char *collection;
    char *key_field;     /* a dotted path */
    char *bucket_field;  /* NULL: every document is of the store's bucket */
    char *password_file; /* or NULL */
};

/* Touches no file and no server. An error never repeats the URL, which may hold a secret. */
struct mongodb_address *mongodb_address_parse(const char *url, GError **error);
void mongodb_address_free(struct mongodb_address *address);

/* Of two dotted paths: is one the other, or a field within it? */
bool mongodb_fields_overlap(const char *one, const char *other);
