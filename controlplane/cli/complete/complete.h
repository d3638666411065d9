#pragma once

/*
 * `spate complete BEFORE [AFTER]`, for the scripts in deploy/completion/. The arguments are the
 * command line as it was typed, on each side of the cursor. It prints these lines:
 *
 *   what to offer: `words`, or the shell's own `files` or `directories`
 *   the start of the word that stays as it is, such as --only=
 *   the rest of the word, without quotes
 *   each word that could replace that rest, a tab, and what it means
 *
 * It never complains, and prints nothing if the daemon is slow. Returns the exit code.
 */
int print_completions(char **arguments);
