/* Reading the daemon's answers. What is missing reads as empty or zero. */
#pragma once

#include "controlplane/base/json_fields.h"
#include "controlplane/base/moment.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

double number_of(const json_t *object, const char *name);
bool flag_of(const json_t *object, const char *name);
/* As text_of(), but the root is a dot. */
const char *key_of(const json_t *object, const char *name);
/* A time in ISO 8601, as seconds since 1970; and for people. */
int64_t seconds_of(const json_t *object, const char *name);
struct moment_text local_time_of(const json_t *object, const char *name);

/* The elements of an array, to loop over. NULL past its end. */
const json_t *element_of(const json_t *object, const char *name, size_t index);

/* What a store, a target or a reply has if it is of a volume; or NULL. */
const json_t *volume_of(const json_t *object);
/* Of a volume's target: its task is paused only because its source is a replica. */
bool is_dormant(const json_t *target);
bool has_text(const json_t *object, const char *name, const char *text);
/* Not a bucket, nor a block device. */
bool knows_free_space(const json_t *store);

/* "owner 3, xattr 1", of an object's counts that are not zero. The caller g_free()s it. */
char *counts_of(const json_t *object, const char *name);

struct count_text {
    char text[96];
};

/* "12,345". */
struct count_text grouped(double count);
/* "1 key", "12,345 keys". */
struct count_text count_of(double count, const char *noun);
/* "12 keys, 3 MiB", from two fields of a target; of a volume's, only the bytes. */
struct count_text amount_of(const json_t *target, const char *keys, const char *bytes);
