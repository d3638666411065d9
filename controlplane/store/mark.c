#include "controlplane/store/mark.h"

#include <errno.h>
#include <glib.h>
#include <stdint.h>

#define MARK_WORDS "spate replica "

enum {
    LAYOUT_VERSION = 1
};

char *mark_format(const char *uuid)
{
    return g_strdup_printf(MARK_WORDS "%d %s\n", LAYOUT_VERSION, uuid);
}

int mark_parse(char *text, const char *kind, char **identity)
{
    if (!g_str_has_prefix(text, MARK_WORDS))
        return -EBADMSG;
    char *id;
    uint64_t version = g_ascii_strtoull(text + strlen(MARK_WORDS), &id, 10);
    if (version > LAYOUT_VERSION)
        return -EPROTONOSUPPORT;
    if (version != LAYOUT_VERSION || !g_uuid_string_is_valid(g_strstrip(id)))
        return -EBADMSG;
    *identity = g_strconcat(kind, id, NULL);
    return 0;
}
