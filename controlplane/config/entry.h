/*
 * Peers, stores and tasks as JSON, which is the same in config.json and on the control socket.
 * Every string passes text_escape(), so that any bytes survive.
 */
#pragma once

#include "controlplane/config/config.h"

#include <jansson.h>

/* Where JSON comes from or goes to. Each has its own fields. */
enum entry_form {
    ENTRY_ADDED = 1,
    ENTRY_SET = 2,
    ENTRY_SHOWN = 4,
    ENTRY_STORED = 8,
    ENTRY_APPLIED = 16,
};

struct entry_field;

struct entry_kind {
    const char *noun;
    const char *plural;
    size_t size;
    size_t list_offset; /* in struct config */
    unsigned limit;
    const struct entry_field *fields;
    GDestroyNotify free;
};

enum {
    ENTRY_KINDS = 3
};

extern const struct entry_kind peer_entries, store_entries, task_entries;
extern const struct entry_kind *const entry_kinds[ENTRY_KINDS];

GPtrArray *entry_list(const struct entry_kind *kind, const struct config *config);
const char *entry_name(const void *entry);
/* The entries by their names, which it borrows. */
GHashTable *entry_index(const struct entry_kind *kind, const struct config *config);

/* For a store or a task; never 0. */
uint64_t entry_random_id(void);

/* With every field at its default. The kind's `free` frees it. */
void *entry_new(const struct entry_kind *kind);
void *entry_copy(const struct entry_kind *kind, const void *entry);
bool entry_equal(const struct entry_kind *kind, const void *one, const void *other);

json_t *entry_to_json(const struct entry_kind *kind, const void *entry, enum entry_form form);
json_t *entry_list_to_json(const struct entry_kind *kind, const struct config *config,
                           enum entry_form form);

/*
 * Overwrites the fields that `object` has. Checks their names and types, not their meaning. After
 * a failure the entry is only fit to be freed.
 */
bool entry_read(const struct entry_kind *kind, void *entry, json_t *object, enum entry_form form,
                GError **error);
