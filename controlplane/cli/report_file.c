#include "controlplane/cli/report_file.h"

#include "controlplane/base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct report_file {
    char *path;
    char *folder;
    FILE *stream;
    bool is_named;
};

/* Its name on the way, for the signal handler. */
static char draft[PATH_MAX];

static void drop_draft(int signal_number)
{
    unlink(draft);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void name_draft(const char *folder)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};

    g_snprintf(draft, sizeof draft, "%s/.spate-report-%08x%08x", folder, g_random_int(),
               g_random_int());
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
        if (signal(fatal[i], drop_draft) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
}

static bool fail_to_write(const struct report_file *report, GError **error)
{
    return fail(error, EXIT_FAILED, "cannot write the report %s: %s", report->path,
                g_strerror(errno));
}

/* Unnamed if possible: it may be inside the very store that is verified. */
static bool open_draft(struct report_file *report, GError **error)
{
    struct stat there;
    bool exists = lstat(report->path, &there) == 0;

    if (!exists && errno != ENOENT)
        return fail_to_write(report, error);
    if (exists && !S_ISREG(there.st_mode))
        return fail(error, EXIT_FAILED,
                    "cannot write the report %s: it is there, and is no regular file",
                    report->path);
    name_draft(report->folder);

    int fd = open(report->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0) {
        fd = open(draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        report->is_named = fd >= 0;
    }
    report->stream = fd < 0 ? NULL : fdopen(fd, "w");
    /* A report that was kept private stays so. */
    return (report->stream && (!exists || fchmod(fd, there.st_mode & ACCESSPERMS) == 0)) ||
           fail_to_write(report, error);
}

struct report_file *report_file_open(const char *path, GError **error)
{
    struct report_file *report = g_new(struct report_file, 1);

    *report = (struct report_file){.path = g_strdup(path), .folder = g_path_get_dirname(path)};
    if (open_draft(report, error))
        return report;
    report_file_free(report);
    return NULL;
}

bool report_file_add(struct report_file *report, const json_t *row, GError **error)
{
    return (json_dumpf(row, report->stream, JSON_COMPACT) == 0 &&
            putc('\n', report->stream) != EOF) ||
           fail_to_write(report, error);
}

bool report_file_publish(struct report_file *report, GError **error)
{
    int fd = fileno(report->stream);
    g_autofree char *unnamed = g_strdup_printf("/proc/self/fd/%d", fd);

    if (fflush(report->stream) != 0 || fsync(fd) != 0 ||
        (!report->is_named && linkat(AT_FDCWD, unnamed, AT_FDCWD, draft, AT_SYMLINK_FOLLOW) != 0))
        return fail_to_write(report, error);
    report->is_named = rename(draft, report->path) != 0;
    return (!report->is_named && file_try_to_sync_name(report->path) == 0) ||
           fail_to_write(report, error);
}

void report_file_free(struct report_file *report)
{
    if (!report)
        return;
    if (report->stream)
        fclose(report->stream);
    if (report->is_named)
        unlink(draft);
    g_free(report->folder);
    g_free(report->path);
    g_free(report);
}
