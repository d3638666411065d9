#include "controlplane/metrics/process.h"

#include "controlplane/steward/fields.h"

#include <glib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void count_entries(json_t *figures, const char *field, const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    uint64_t count = 0;

    if (!entries)
        return;
    while (g_dir_read_name(entries))
        count++;
    field_number(figures, field, count);
}

static void measure_memory(json_t *figures)
{
    g_autofree char *pages = NULL;

    if (g_file_get_contents("/proc/self/statm", &pages, NULL, NULL))
        field_number(figures, "resident_bytes",
                     g_ascii_strtoull(pages + strcspn(pages, " "), NULL, 10) * getpagesize());
}

json_t *process_figures(int64_t started_seconds)
{
    json_t *figures = json_pack("{sI}", "started", (json_int_t)started_seconds);
    struct timespec used;
    struct rlimit files;

    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        json_object_set_new(figures, "cpu_seconds",
                            json_real((double)used.tv_sec + (double)used.tv_nsec / 1e9));
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        field_number(figures, "max_files", files.rlim_cur);
    measure_memory(figures);
    count_entries(figures, "threads", "/proc/self/task");
    count_entries(figures, "open_files", "/proc/self/fd");
    return figures;
}
