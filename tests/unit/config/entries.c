#include "tests/unit/config/entries.h"

#include "controlplane/config/validate.h"
#include "crypto/site_key.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

char *new_key_word(void)
{
    struct site_key *key = site_key_generate();
    char *word = g_strdup(site_key_word(key));

    site_key_free(key);
    return word;
}

void *add_entry(struct config *config, const struct entry_kind *kind, const char *text)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_auto_t *object = json_loads(quoted, 0, NULL);
    void *entry = entry_new(kind);

    assert_true(entry_read(kind, entry, object, ENTRY_SET | ENTRY_SHOWN, NULL));
    g_ptr_array_add(entry_list(kind, config), entry);
    return entry;
}

void add_peer(struct config *config, const char *name, const char *key)
{
    g_autofree char *text = g_strdup_printf("{'name': '%s', 'key': '%s'}", name, key);

    add_entry(config, &peer_entries, text);
}

void assert_invalid(const struct config *config, const char *own_key, const char *words)
{
    g_autoptr(GError) error = NULL;

    if (config_validate(config, own_key, &error))
        fail_msg("took what should give: %s", words);
    else if (!strstr(error->message, words))
        fail_msg("\"%s\" lacks \"%s\"", error->message, words);
}
