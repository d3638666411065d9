#include "controlplane/replica/crossing.h"

#include "controlplane/store/forms.h"

#include <errno.h>
#include <unistd.h>

enum {
    CROSSING_KEY_MAX = KEY_MAX / 2 /* more than any bucket holds, and with room for a suffix */
};

struct crossing {
    enum form form;
    char *key;
    char *from;
    GByteArray *xattrs;

    /* Toward a bucket: */
    char *names[FORMS];
    struct move rename; /* as it was offered */
};

void crossing_free(struct crossing *crossing)
{
    for (enum form form = 0; form < FORMS; form++)
        g_free(crossing->names[form]);
    g_byte_array_unref(crossing->xattrs);
    g_free(crossing->from);
    g_free(crossing->key);
    g_free(crossing);
}

static void take_guise(struct offer *offer, const struct guise *guise)
{
    offer->attributes = guise->attributes;
    offer->xattrs = (struct bytes){guise->xattrs->data, guise->xattrs->len};
    offer->dropped |= guise->dropped;
}

static int cross_to_bucket(struct crossing *crossing, struct offer *offer)
{
    struct guise object = {.xattrs = crossing->xattrs};
    const char *key = offer->key;
    bool is_directory = !*key || offer->vacated;

    if (strlen(key) > CROSSING_KEY_MAX ||
        (offer->move.from && strlen(offer->move.from) > CROSSING_KEY_MAX))
        offer->move = (struct move){0};
    if (strlen(key) > CROSSING_KEY_MAX)
        return offer->attributes.type == ITEM_ABSENT ? -EINVAL : -STORE_ENAME;
    crossing->form = is_directory ? FORM_MARKER : form_of_type(offer->attributes.type);
    for (enum form form = 0; form < FORMS; form++)
        crossing->names[form] = form_object_name(key, *key ? form : FORM_MARKER);
    offer->key = crossing->names[crossing->form];
    if (offer->move.from) {
        crossing->from = form_object_name(offer->move.from, crossing->form);
        offer->move.from = form_of_object(crossing->from) == crossing->form ? crossing->from : NULL;
    }
    if (offer->link.group != 0)
        offer->dropped |= 1U << DROPPED_HARD_LINK;
    offer->link = (struct link_mark){0};
    offer->is_left_over = false;
    /* No object stands for a file of this name, so none must go for it. */
    if (offer->attributes.type == ITEM_ABSENT && form_of_object(key) != FORM_PLAIN)
        crossing->form = FORM_MARKER;
    if (form_is_only_recorded(offer->attributes.type))
        return form_of_object(offer->key) == crossing->form || offer->attributes.type == ITEM_ABSENT
                   ? 0
                   : -STORE_ENAME;

    int error = form_object(key, &offer->attributes, offer->xattrs, &object);

    if (error)
        return error;
    object.attributes.object.is_of_tree = !offer->has_bare_parents;
    take_guise(offer, &object);
    return 0;
}

static int cross_to_tree(struct crossing *crossing, struct offer *offer)
{
    struct guise file = {.xattrs = crossing->xattrs};
    const char *name = offer->key;

    crossing->form = form_of_object(name);
    offer->key = crossing->key = form_tree_key(name);
    offer->has_bare_parents = !offer->attributes.object.is_of_tree;
    offer->link = (struct link_mark){0};
    if (offer->move.from)
        offer->move.from = crossing->from = form_tree_key(offer->move.from);
    if (offer->attributes.type == ITEM_ABSENT)
        return 0;
    if (offer->attributes.type != ITEM_FILE)
        return -EBADMSG;

    int error = form_file(name, &offer->attributes, offer->xattrs, geteuid(), getegid(), &file);

    if (!error && file.attributes.type == ITEM_SYMLINK && !offer->has_content)
        error = -EBADMSG;
    if (error)
        return error;
    file.attributes.object.etag = offer->attributes.object.etag;
    take_guise(offer, &file);
    return 0;
}

struct crossing *crossing_new(const struct steward *steward, struct offer *offer, int *error)
{
    struct crossing *crossing = g_new0(struct crossing, 1);

    crossing->xattrs = g_byte_array_new();
    *error =
        steward->store->is_flat ? cross_to_bucket(crossing, offer) : cross_to_tree(crossing, offer);
    crossing->rename = offer->move;
    return crossing;
}

/* Of the forms in `among`, one bit each; FORMS if none has a record. */
static enum form latest_form(const struct record *held, unsigned among)
{
    enum form latest = FORMS;

    for (enum form form = 0; form < FORMS; form++) {
        if ((among >> form & 1) && held[form].number != 0 &&
            (latest == FORMS ||
             version_compare(&held[form].pedigree.version, &held[latest].pedigree.version) > 0))
            latest = form;
    }
    return latest;
}

/* As in a tree, a directory and something else displace each other only where deletes travel. */
static bool may_vacate(const struct arrival *arrival, enum form old, const struct record *held)
{
    const struct pedigree *offered = &arrival->offer.pedigree;

    if (!arrival->slave->deletes && (old == FORM_MARKER || arrival->crossing->form == FORM_MARKER))
        return false;
    if (version_compare(&held->pedigree.version, &offered->parent) == 0)
        return true;
    return !(held->flags & RECORD_OWN) &&
           version_compare(&held->pedigree.version, &offered->version) < 0;
}

static void aim_at(struct arrival *arrival, enum form form)
{
    arrival->offer.key = arrival->change.op.key = arrival->crossing->names[form];
}

/* Below the new form where there is room, since to a tree both are versions of one key. */
static struct pedigree vacating_tombstone(const struct pedigree *offered, const struct version *old)
{
    struct pedigree tombstone = {offered->version, *old, true};

    if (offered->version.stamp > MAX(old->stamp, offered->parent.stamp) + 1)
        tombstone.version.stamp--;
    return tombstone;
}

/* A tree may send back the tombstone of a vacated form, which says nothing of the new one. */
static enum form form_to_delete(const struct record *held, unsigned living,
                                const struct version *version)
{
    for (enum form form = 0; form < FORMS; form++) {
        if (held[form].number != 0 && held[form].item.type == ITEM_ABSENT &&
            version_compare(&held[form].pedigree.version, version) == 0)
            return form;
    }
    return latest_form(held, living ? living : ~0U);
}

static void choose_by_catalog(struct arrival *arrival, const struct record *held, unsigned living)
{
    const struct crossing *crossing = arrival->crossing;
    struct offer *offer = &arrival->offer;
    enum form latest = latest_form(held, ~0U);
    enum form other = latest_form(held, living & ~(1U << crossing->form));

    aim_at(arrival, crossing->form);
    offer->move = crossing->rename;
    if (offer->attributes.type == ITEM_ABSENT && !offer->vacated) {
        enum form form = form_to_delete(held, living, &offer->pedigree.version);

        aim_at(arrival, form == FORMS ? crossing->form : form);
    } else if (latest != FORMS &&
               version_compare(&held[latest].pedigree.version, &offer->pedigree.version) > 0) {
        /* The rule will answer "newer". */
        aim_at(arrival, latest);
        offer->move = (struct move){0};
    } else if (other != FORMS && offer->attributes.type == ITEM_FILE &&
               may_vacate(arrival, other, &held[other])) {
        struct pedigree tombstone =
            vacating_tombstone(&offer->pedigree, &held[other].pedigree.version);

        offer->move = (struct move){crossing->names[other], tombstone, .intact = false};
    }
}

struct arrival *crossing_choose_form(struct arrival *arrival)
{
    const struct inflow *inflow = arrival->slave->inflow;
    char *const *names = arrival->crossing->names;
    struct record held[FORMS] = {0};
    unsigned living = 0;

    if (strcmp(names[FORM_PLAIN], FORM_ROOT_MARKER) == 0)
        return NULL;
    for (enum form form = 0; form < FORMS; form++) {
        struct arrival *holder = g_hash_table_lookup(inflow->key_holders, names[form]);

        if (holder)
            return holder;
        /* The file `a.rclonelink` has no object, and must not be taken for the link `a`. */
        if (form_of_object(names[form]) == form)
            held[form] = catalog_get(inflow->steward->catalog, names[form]);
        living |= (unsigned)!record_is_tombstone(&held[form]) << form;
    }
    choose_by_catalog(arrival, held, living);
    return NULL;
}

static enum form form_of_record(const struct record *record)
{
    if (!record_is_tombstone(record))
        return form_of_type(record->item.type);
    if (record->flags & RECORD_WAS_DIRECTORY)
        return FORM_MARKER;
    return record->flags & RECORD_WAS_LINK ? FORM_LINK : FORM_PLAIN;
}

char *crossing_name_of_arrival(const struct arrival *arrival)
{
    if (!arrival->crossing)
        return g_strdup(arrival->offer.key);
    return arrival->slave->is_flat ? form_object_name(arrival->offer.key, arrival->crossing->form)
                                   : form_tree_key(arrival->offer.key);
}

char *crossing_name_of_record(const char *key, const struct record *record)
{
    return form_object_name(key, form_of_record(record));
}

bool crossing_is_same_form(const struct arrival *arrival, const struct record *record)
{
    return form_of_record(record) == arrival->crossing->form;
}

int crossing_meet(struct arrival *arrival, const struct record *held)
{
    struct offer *offer = &arrival->offer;
    const struct version *version = &held->pedigree.version;

    if (crossing_is_same_form(arrival, held))
        return 0;
    if (offer->attributes.type == ITEM_ABSENT)
        return 1;
    /* What came from a tree took the other's place there. A user's change here is a conflict. */
    if (!record_is_tombstone(held))
        return offer->has_bare_parents && !(held->flags & RECORD_OWN) ? -STORE_ETAKEN : 0;

    int order = version_compare(&offer->pedigree.version, version);

    /* The other object's delete says nothing of this one, unless both are versions of one file. */
    if (order == 0 || (order < 0 && offer->has_bare_parents)) {
        offer->pedigree.parent = *version;
        offer->pedigree.version.stamp = version->stamp + 1;
    }
    return 0;
}

/* Of the forms in `among`, one bit each, if the key is a tree's. */
static GStrv counterparts(const char *key, bool is_flat, bool other_is_flat, unsigned among)
{
    GStrv names = g_new0(char *, FORMS + 1);
    size_t count = 0;

    if (is_flat == other_is_flat)
        names[0] = g_strdup(key);
    else if (is_flat)
        names[0] = form_tree_key(key);
    for (enum form form = 0; !is_flat && other_is_flat && form < FORMS; form++) {
        if ((among >> form & 1) && strlen(key) <= CROSSING_KEY_MAX && form_has_object(key, form))
            names[count++] = form_object_name(key, form);
    }
    return names;
}

GStrv crossing_names_at_master(const struct slave *slave, const char *key)
{
    const struct steward *steward = slave->inflow->steward;
    unsigned among = ~0U;

    if (slave->is_flat && !steward->store->is_flat) {
        struct record held = catalog_get(steward->catalog, key);

        among = held.number != 0 ? 1U << form_of_record(&held) : among;
    }
    return counterparts(key, steward->store->is_flat, slave->is_flat, among);
}

GStrv crossing_keys_here(const struct slave *slave, const char *name)
{
    return counterparts(name, slave->is_flat, slave->inflow->steward->store->is_flat, ~0U);
}
