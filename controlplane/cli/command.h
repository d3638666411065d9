/* The commands, as a table from which parsing, help, completion and spate(1) follow. */
#pragma once

#include "controlplane/cli/failure.h"

#include <jansson.h>
#include <stdint.h>

/* How an argument or an option becomes a parameter of the call. */
enum value_type {
    VALUE_TEXT,
    VALUE_OPTIONAL_TEXT,
    VALUE_LOCATION,
    VALUE_PATH,
    VALUE_CHOICE,        /* one of the words between the bars of its placeholder */
    VALUE_CHOICE_OR_URL, /* the same, where the last word stands for any URL */
    VALUE_SECONDS,
    VALUE_SECONDS_OR_AUTO,
    VALUE_MOMENT,
    VALUE_LIST,
    VALUE_PATTERNS,
    VALUE_WORKERS,
    VALUE_SIZE,
    VALUE_COPIES,
    VALUE_LIMIT,   /* several are joined */
    VALUE_TIMEOUT, /* not sent: the command keeps the time itself */
    VALUE_CONSTANT,
};

struct argument {
    const char *placeholder;
    const char *parameter;
    enum value_type type;
};

struct command_option {
    const char *name;
    struct argument argument;
    const char *help;             /* NULL hides it */
    const char *constant;         /* JSON, for VALUE_CONSTANT */
    const char *second_parameter; /* takes the constant too; or NULL */
    bool required;
};

enum {
    ARGUMENTS_MAX = 3,
    OPTIONS_MAX = 19,
};

struct invocation;

struct command {
    const char *name; /* one word, or two */
    const char *summary;
    const char *details; /* or NULL */
    struct argument arguments[ARGUMENTS_MAX + 1];
    const struct command_option *options[OPTIONS_MAX + 1];
    void (*print)(const json_t *result); /* NULL for a command that says nothing when done */
    /* In place of a plain call. Returns the result; or NULL, also if it has printed it itself. */
    json_t *(*run)(const struct invocation *invocation, GError **error);
    bool takes_long; /* though it prints */
};

/* Ends with one that has no name. */
extern const struct command commands[];
/* Those that every command takes, for help and completion. Ends with NULL. */
extern const struct command_option *const common_options[];

/* What a command line asks for. */
struct invocation {
    const struct command *command; /* NULL only with `help` or `version` */
    const char *group;             /* such as "peer", for its help; or NULL */
    json_t *parameters;
    char *home;
    uint64_t timeout_microseconds; /* 0 for none */
    gboolean json;
    gboolean help;
    gboolean version;
};

/* The invocation is to be cleared also after a failure. */
bool invocation_parse(struct invocation *invocation, char **argv, GError **error);
void invocation_clear(struct invocation *invocation);

/* Takes the words that name the command out of `words`, and sets `command` or `group`. */
bool invocation_find_command(struct invocation *invocation, GPtrArray *words, GError **error);

/* NULL if there is none. */
const struct command *command_named(const char *name);
/* The words that may follow `start`, which is empty, or a group and a space. A new array. */
GPtrArray *command_next_words(const char *start);

/* "spate peer add NAME KEY [HOST[:PORT]]". The caller g_free()s it. */
char *command_usage(const struct command *command);

/* On standard output: of the command, else of the group, else of everything. */
void print_help(const struct invocation *invocation);
