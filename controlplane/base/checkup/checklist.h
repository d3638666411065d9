/* What `spate doctor` finds, as docs/doctor.md describes it: a JSON array of findings. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

enum grade {
    GRADE_OK,
    GRADE_SKIPPED, /* it does not apply here, or cannot be told */
    GRADE_WARNING, /* it limits the site */
    GRADE_FAILURE, /* it stops or endangers replication */
};

/* One check of one thing. */
struct topic {
    json_t *list;
    const char *check;
    const char *subject; /* the name of a peer, a store or a task; or NULL */
};

/* Returns the finding, which the list owns. The text is made printable. */
json_t *checklist_add(struct topic topic, enum grade grade, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Adds a shell command to a finding's fix, for the peer `site`, or with NULL for this machine. */
void checklist_fix(json_t *finding, const char *site, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The same for a sysctl of this machine, now and after a reboot. */
void checklist_fix_sysctl(json_t *finding, const char *name, uint64_t value);
void checklist_fix_restart(json_t *finding);

/* Any bytes as one printable word for bash or zsh. The caller g_free()s it. */
char *shell_word(const char *bytes);
