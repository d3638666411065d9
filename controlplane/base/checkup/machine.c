#include "controlplane/base/checkup/machine.h"

#include "controlplane/base/units.h"

#include <errno.h>
#include <sys/timex.h>

#define RECEIVE_CAP "net.core.rmem_max"
#define SEND_CAP "net.core.wmem_max"

int64_t kernel_number(const char *format, ...)
{
    g_autofree char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!g_file_get_contents(path, &text, NULL, NULL) || !g_ascii_isdigit(*text))
        return -1;
    return g_ascii_strtoll(text, NULL, 10);
}

int64_t sysctl_number(const char *name)
{
    g_autofree char *path = g_strdelimit(g_strdup(name), ".", '/');

    return kernel_number("/proc/sys/%s", path);
}

void check_socket_buffers(json_t *list, const struct socket_buffers *granted)
{
    const struct topic topic = {list, "buffers", NULL};
    int64_t receive_cap = sysctl_number(RECEIVE_CAP);
    int64_t send_cap = sysctl_number(SEND_CAP);
    int64_t receive = granted ? (int64_t)granted->receive : receive_cap;
    int64_t send = granted ? (int64_t)granted->send : send_cap;

    if (receive < 0 || send < 0) {
        checklist_add(topic, GRADE_SKIPPED, "the kernel's caps cannot be read here");
        return;
    }

    g_autofree char *sizes =
        g_strdup_printf("%s %s to receive and %s to send",
                        granted ? "the socket has" : "without CAP_NET_ADMIN a socket can have",
                        units_size((double)receive).text, units_size((double)send).text);
    if (receive >= PORT_RECEIVE_BUFFER && send >= PORT_SEND_BUFFER) {
        checklist_add(topic, GRADE_OK, "%s", sizes);
        return;
    }

    json_t *finding =
        checklist_add(topic, GRADE_WARNING, "%s; a fast link needs %s and %s", sizes,
                      units_size(PORT_RECEIVE_BUFFER).text, units_size(PORT_SEND_BUFFER).text);
    if (receive_cap < PORT_RECEIVE_BUFFER)
        checklist_fix_sysctl(finding, RECEIVE_CAP, PORT_RECEIVE_BUFFER);
    if (send_cap < PORT_SEND_BUFFER)
        checklist_fix_sysctl(finding, SEND_CAP, PORT_SEND_BUFFER);
    if (granted)
        checklist_fix_restart(finding);
}

void check_clock_source(json_t *list)
{
    /* The kernel raises its estimate of the error to this, unless a time service lowers it. */
    static const long ERROR_OF_NO_SOURCE = 16 * G_USEC_PER_SEC;
    const struct topic topic = {list, "clock", NULL};
    struct timex clock = {0};

    /* Not by STA_UNSYNC, which some services leave set so that the kernel spares the RTC. */
    if (adjtimex(&clock) < 0)
        checklist_add(topic, GRADE_SKIPPED, "its state cannot be read: %s", g_strerror(errno));
    else if (clock.maxerror < ERROR_OF_NO_SOURCE)
        checklist_add(topic, GRADE_OK, "synchronised, to within %ld ms", clock.maxerror / 1000 + 1);
    else
        checklist_fix(checklist_add(topic, GRADE_WARNING,
                                    "not synchronised; clocks pick the winner of a conflict, and "
                                    "S3 servers refuse one that is far off"),
                      NULL, CLOCK_FIX);
}
