#include "controlplane/feed/rivals.h"

#include "controlplane/feed/mint.h"
#include "controlplane/store/forms.h"

/* NULL if the form is the object's own, or its key has no such form. The caller g_free()s it. */
static char *rival_of(const char *name, enum form form)
{
    if (form == form_of_object(name))
        return NULL;

    g_autofree char *key = form_tree_key(name);
    g_autofree char *rival = form_object_name(key, form);

    return form_of_object(rival) == form && strlen(rival) <= KEY_MAX ? g_steal_pointer(&rival)
                                                                     : NULL;
}

uint64_t rivals_least_stamp(struct catalog *catalog, const char *name)
{
    uint64_t least = 0;

    for (enum form form = 0; form < FORMS; form++) {
        g_autofree char *rival = rival_of(name, form);
        struct record record = rival ? catalog_get(catalog, rival) : (struct record){0};

        if (record.number != 0 && record_is_tombstone(&record))
            least = MAX(least, record.pedigree.version.stamp + 1);
    }
    return least;
}

void rivals_raise(struct steward *steward, const char *name)
{
    for (enum form form = 0; form < FORMS; form++) {
        g_autofree char *rival = rival_of(name, form);
        struct record record = rival ? catalog_get(steward->catalog, rival) : (struct record){0};

        if (record_is_tombstone(&record))
            continue;

        struct version gone = catalog_get(steward->catalog, name).pedigree.version;

        if (record.pedigree.version.stamp <= gone.stamp)
            mint_above(steward, rival, &gone);
    }
}
