/* Runs the program that a profile names as its credential_process. */
#pragma once

#include <glib.h>

/*
 * Gives what it printed, or NULL. No shell is involved. Blocks, for seconds at most. The error
 * goes on from "the program ...", and quotes nothing of the command or its output.
 */
char *program_output(const char *command, GError **error);
