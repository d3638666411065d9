#include "controlplane/cluster/shared/member_file.h"

#include "controlplane/base/error.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/small_file.h"
#include "controlplane/config/entry.h"

#include <inttypes.h>
#include <string.h>

#define FILE_NAME "cluster.json"
#define JOIN_ANEW "remove it and config.json, to join as a new member"

enum {
    FILE_MIB_MAX = SHARED_RECORD_KIB_MAX / 1024 + 1
};

static bool read_file(const json_t *root, const char *site, uint64_t *member,
                      struct shared_record **record, GError **error)
{
    const char *id = json_text(root, "member");
    g_autofree char *text = json_dumps(json_object_get(root, "shared"), JSON_COMPACT);
    bool is_newer = false;

    if (id && text && g_ascii_string_to_unsigned(id, 16, 1, G_MAXUINT64, member, NULL))
        *record = shared_record_parse(text, strlen(text), site, &is_newer, error);
    else
        error_set(error, "is damaged");
    if (*record || is_newer)
        return *record != NULL;

    g_autoptr(GError) cause = g_steal_pointer(error);
    return error_set(error, "%s; " JOIN_ANEW, cause->message);
}

bool member_file_load(const char *home, const char *site, uint64_t *member,
                      struct shared_record **record, GError **error)
{
    g_autofree char *path = g_build_filename(home, FILE_NAME, NULL);
    g_autoptr(GError) cause = NULL;
    size_t length;

    *record = NULL;
    *member = entry_random_id();
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;

    g_autofree char *text = small_file_read(path, FILE_MIB_MAX, &length, &cause);
    if (!text)
        return error_set(error, "%s; " JOIN_ANEW, cause->message);

    json_auto_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
    return read_file(root, site, member, record, &cause) ||
           error_set(error, "%s %s", path, cause->message);
}

bool member_file_save(const char *home, uint64_t member, const struct shared_record *record,
                      GError **error)
{
    g_autofree char *path = g_build_filename(home, FILE_NAME, NULL);
    g_autofree char *text =
        g_strdup_printf("{\"member\":\"%016" PRIx64 "\",\"shared\":%s}\n", member, record->text);
    g_autoptr(GError) cause = NULL;

    return g_file_set_contents_full(path, text, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, &cause) ||
           error_set(error, "cannot save %s: %s", path, cause->message);
}

bool member_file_check_absent(const char *home, GError **error)
{
    g_autofree char *path = g_build_filename(home, FILE_NAME, NULL);

    return !g_file_test(path, G_FILE_TEST_EXISTS) ||
           error_set(error,
                     "the home %s is that of a cluster's member; give --cluster, or, to go on "
                     "alone, stop all members and remove " FILE_NAME " and catalog from it",
                     home);
}
