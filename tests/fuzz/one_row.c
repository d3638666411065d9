#include "tests/fuzz/one_row.h"

#include "tests/fuzz/fuzz.h"

enum {
    TABLE_AT = sizeof(uint64_t),
    NAME_AT
};

/* rules.mk has the linker call these in place of the database's own. */
typeof(database_read) __wrap_database_read;
typeof(database_visit) __wrap_database_visit;
typeof(batch_put) __wrap_batch_put;
typeof(batch_commit) __wrap_batch_commit;

struct one_row one_row;

static bool is_there(const struct row *row)
{
    return row->bytes[TABLE_AT] == one_row.table && one_row.value.data && !one_row.is_damaged;
}

bool __wrap_database_read(struct database *database, const struct row *row, row_reader_fn *read,
                          void *context)
{
    struct decoder value = fuzz_decoder(one_row.value);

    (void)database;
    if (!is_there(row))
        return false;
    if (read)
        read(context, &value);
    one_row.is_read = true;
    one_row.is_damaged = value.failed;
    return !value.failed;
}

void __wrap_database_visit(struct database *database, const struct row *from, size_t prefix_length,
                           row_visitor_fn *visit, void *context)
{
    struct decoder name = fuzz_decoder(one_row.name), value = fuzz_decoder(one_row.value);

    (void)database;
    if (!is_there(from) || prefix_length > NAME_AT + one_row.name.length)
        return;
    name.at += prefix_length - NAME_AT;
    visit(context, &name, &value);
    one_row.is_read = true;
    one_row.is_damaged = value.failed;
}

void __wrap_batch_put(struct batch *batch, const struct row *row, const struct encoder *value)
{
    (void)batch;
    if (!one_row.puts || row->bytes[TABLE_AT] != one_row.table ||
        1 + row->length - NAME_AT + encoded_length(value) < encoded_length(one_row.puts))
        return;
    one_row.puts->at = one_row.puts->start;
    fuzz_put_field(one_row.puts, row->bytes + NAME_AT, MIN(row->length - NAME_AT, UINT8_MAX));
    encode_raw(one_row.puts, value->start, encoded_length(value));
}

void __wrap_batch_commit(struct batch *batch)
{
    (void)batch;
}
