#include "controlplane/store/s3/program.h"

#include "controlplane/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SECONDS_MAX = 10,
    OUTPUT_MAX = 64 << 10,
    LOOK_MS = 10,
};

/* The daemon's umask is 0, and such a program may keep secrets in files. */
static GStrv with_private_umask(char **words)
{
    g_autoptr(GStrvBuilder) guarded = g_strv_builder_new();
    g_strv_builder_add_many(guarded, "/bin/sh", "-c", "umask 077 && exec \"$@\"", "sh", NULL);
    g_strv_builder_addv(guarded, (const char **)words);
    return g_strv_builder_end(guarded);
}

/* In a group of its own, with none of the daemon's files or signal settings. Returns an errno. */
static int start(char **words, int output, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t settings;
    posix_spawnattr_init(&settings);
    posix_spawnattr_setsigmask(&settings, &none);
    posix_spawnattr_setsigdefault(&settings, &all);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF);
    g_auto(GStrv) guarded = with_private_umask(words);
    int result = posix_spawn(child, guarded[0], &files, &settings, guarded, environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    return result;
}

/* Returns its status, or -1 if it had to be killed. */
static int collect(pid_t child, int output, GString *text)
{
    int64_t deadline = g_get_monotonic_time() + SECONDS_MAX * G_USEC_PER_SEC;
    struct pollfd readable = {.fd = output, .events = POLLIN};
    int status = -1;
    bool has_ended = false;
    while (g_get_monotonic_time() < deadline && text->len <= OUTPUT_MAX) {
        char block[4096];
        if (poll(&readable, 1, has_ended ? 0 : LOOK_MS) > 0) {
            ssize_t length = read(output, block, sizeof block);
            if (length > 0)
                g_string_append_len(text, block, length);
            else
                readable.fd = -1;
        } else if (has_ended) {
            return status;
        } else {
            has_ended = waitpid(child, &status, WNOHANG) != 0;
        }
    }
    if (!has_ended) {
        kill(-child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    return -1;
}

char *program_output(const char *command, GError **error)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL)) {
        error_set(error, "has a quote that is not closed");
        return NULL;
    }
    g_autofree char *found = g_find_program_in_path(words[0]);
    if (!found) {
        error_set(error, "cannot be run: No such file, or it is not executable");
        return NULL;
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set(error, "cannot be run: %s", g_strerror(errno));
        return NULL;
    }
    pid_t child;
    int failure = start(words, ends[1], &child);
    close(ends[1]);
    GString *text = g_string_new(NULL);
    int status = failure ? -1 : collect(child, ends[0], text);
    close(ends[0]);
    if (failure)
        error_set(error, "cannot be run: %s", g_strerror(failure));
    else if (text->len > OUTPUT_MAX)
        error_set(error, "prints more than %d KiB", OUTPUT_MAX >> 10);
    else if (status == -1)
        error_set(error, "did not end in %d seconds", SECONDS_MAX);
    else if (status != 0)
        error_set(error, "failed: run it as the daemon's user to see why");
    return g_string_free(text, status != 0);
}
