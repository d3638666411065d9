#include "controlplane/base/checkup/checklist.h"

#include "controlplane/base/text.h"

#include <inttypes.h>
#include <string.h>

G_GNUC_PRINTF(1, 0) static json_t *printable(const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *safe = text_printable(text);

    return json_string(safe);
}

json_t *checklist_add(struct topic topic, enum grade grade, const char *format, ...)
{
    static const char *const STATES[] = {
        [GRADE_OK] = "ok",
        [GRADE_SKIPPED] = "skipped",
        [GRADE_WARNING] = "warning",
        [GRADE_FAILURE] = "failure",
    };
    va_list arguments;

    va_start(arguments, format);
    json_t *finding =
        json_pack("{ss ss? ss so s[]}", "check", topic.check, "subject", topic.subject, "state",
                  STATES[grade], "detail", printable(format, arguments), "fix");
    va_end(arguments);
    json_array_append_new(topic.list, finding);
    return finding;
}

void checklist_fix(json_t *finding, const char *site, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    json_array_append_new(
        json_object_get(finding, "fix"),
        json_pack("{ss? so}", "at", site, "command", printable(format, arguments)));
    va_end(arguments);
}

/* What sysctl prints is a valid line of its files, and a later line wins. */
void checklist_fix_sysctl(json_t *finding, const char *name, uint64_t value)
{
    checklist_fix(finding, NULL, "sysctl -w %s=%" PRIu64 " >>/etc/sysctl.d/90-spate.conf", name,
                  value);
}

void checklist_fix_restart(json_t *finding)
{
    checklist_fix(finding, NULL, "systemctl restart spated");
}

char *shell_word(const char *bytes)
{
    static const char PLAIN[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-:+@,";
    g_autofree char *escaped = text_escape(bytes);

    if (*bytes && !bytes[strspn(bytes, PLAIN)])
        return g_strdup(bytes);
    if (strcmp(escaped, bytes) == 0)
        return g_shell_quote(bytes);

    /* The escapes of text_escape() are those of $'...'. */
    GString *word = g_string_new(escaped);
    g_string_replace(word, "'", "\\'", 0);
    return g_string_free(g_string_append_c(g_string_prepend(word, "$'"), '\''), FALSE);
}
