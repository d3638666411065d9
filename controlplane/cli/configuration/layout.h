/* What the file has. An entry's keys are the arguments and options of the command that adds it. */
#pragma once

#include "controlplane/cli/command.h"

enum {
    SECTIONS = 3,
    SECTION_KEYS_MAX = 13,
};

struct section {
    const char *noun;
    const char *plural;
    const char *command;
    unsigned required; /* so many of the first keys */
    const char *keys[SECTION_KEYS_MAX + 1];
};

extern const struct section sections[SECTIONS];

/* `key` is one of the section's. */
const struct argument *layout_argument(const struct section *section, const char *key);
bool layout_is_list(const struct argument *argument);

/*
 * An entry of the daemon's, by the file's keys and with values as operators write them, but for
 * text_escape(). Defaults are left out.
 */
json_t *layout_spell(const struct section *section, const json_t *entry);
