/* A file of one JSON text a line, which appears whole and durably, or not at all. One at a time. */
#pragma once

#include "controlplane/cli/failure.h"

#include <jansson.h>

struct report_file;

/* Fails at once if `path` could not be replaced later. */
struct report_file *report_file_open(const char *path, GError **error);
bool report_file_add(struct report_file *report, const json_t *row, GError **error);
bool report_file_publish(struct report_file *report, GError **error);
/* Drops it, unless it was published. */
void report_file_free(struct report_file *report);

typedef struct report_file owned_report_file;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_report_file, report_file_free)
