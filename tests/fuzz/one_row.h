/* Stands in for RocksDB, with at most one row, which answers for its whole table. */
#pragma once

#include "controlplane/catalog/database.h"

struct one_row {
    enum table table;
    struct bytes name; /* after the store and the table */
    struct bytes value;
    bool is_read;
    bool is_damaged; /* a reader said so */
    struct encoder
        *puts; /* or NULL; gets the longest row put in the table: a field, and the value */
};

extern struct one_row one_row;
