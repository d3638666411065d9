#include "controlplane/catalog/record.h"

#include "controlplane/overwrite/message.h"

void item_encode(struct encoder *out, const struct item *item)
{
    encode_number(out, item->type);
    if (item->type == ITEM_ABSENT)
        return;
    encode_number(out, item->fingerprint.id);
    encode_number(out, item->fingerprint.size);
    encode_word(out, item->fingerprint.modified_ns);
    encode_word(out, item->fingerprint.changed_ns);
    encode_number(out, item->fingerprint.details);
    encode_number(out, item->born_ns);
    encode_number(out, item->link_group);
}

struct item item_decode(struct decoder *in)
{
    struct item item = {.type = decode_at_most(in, ITEM_TYPES - 1)};

    if (item.type == ITEM_ABSENT)
        return item;
    item.fingerprint.id = decode_number(in);
    item.fingerprint.size = decode_number(in);
    item.fingerprint.modified_ns = decode_word(in);
    item.fingerprint.changed_ns = decode_word(in);
    item.fingerprint.details = decode_number(in);
    item.born_ns = decode_number(in);
    item.link_group = decode_number(in);
    return item;
}

void appearance_encode(struct encoder *out, const struct appearance *appearance)
{
    encode_number(out, appearance->sum);
    if (appearance->sum == 0)
        return;
    encode_number(out, appearance->mode);
    encode_number(out, (uint64_t)appearance->modified.tv_sec);
    encode_number(out, (uint64_t)appearance->modified.tv_nsec);
}

struct appearance appearance_decode(struct decoder *in)
{
    struct appearance appearance = {.sum = decode_number(in)};

    if (appearance.sum == 0)
        return appearance;
    appearance.mode = (uint32_t)decode_number(in);
    appearance.modified.tv_sec = (time_t)decode_number(in);
    appearance.modified.tv_nsec = (long)decode_number(in);
    return appearance;
}

void record_encode(struct encoder *out, const struct record *record)
{
    encode_number(out, record->number);
    encode_number(out, record->logged_at);
    pedigree_encode(out, &record->pedigree);
    item_encode(out, &record->item);
    link_mark_encode(out, &record->link);
    encode_number(out, record->dropped);
    encode_number(out, record->flags);
    if (record->flags & RECORD_GROWING)
        encode_word(out, record->tail);
    if (record->item.type == ITEM_DIRECTORY)
        appearance_encode(out, &record->appearance);
    if (record->item.type == ITEM_FILE)
        encode_number(out, record->file_mode);
}

struct record record_decode(struct decoder *in)
{
    struct record record = {.number = decode_number(in)};

    record.logged_at = decode_number(in);
    record.pedigree = pedigree_decode(in);
    record.item = item_decode(in);
    record.link = link_mark_decode(in);
    record.dropped = (unsigned)decode_number(in);
    record.flags = (unsigned)decode_number(in);
    if (record.flags & RECORD_GROWING)
        record.tail = decode_word(in);
    if (record.item.type == ITEM_DIRECTORY)
        record.appearance = appearance_decode(in);
    if (record.item.type == ITEM_FILE)
        record.file_mode = (uint32_t)decode_number(in);
    return record;
}
