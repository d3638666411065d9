/* One image in the yard's directory, and a ring to use it on. The calls wait for their results. */
#pragma once

#include "controlplane/volume/disk/image.h"
#include "tests/unit/store/yard.h"

extern struct opened_image {
    struct disk *disk; /* its calls but submit() may be made between those below */
    char *identity;
    GError *error; /* of the last preparing or opening */
} opened;

bool opened_prepare(const char *path, struct image_wish wish);
bool opened_open(const char *path);
void opened_close(void);

/* Submits them in one turn. Returns the first error. */
int opened_run_all(struct disk_operation *operations, size_t count);
int opened_run(enum disk_action action, uint64_t offset, uint64_t length, const void *data);

/* Returns its path, which stays valid until the test ends, and the device too. */
const char *opened_attach_loop(const char *file, unsigned logical_block);

int opened_teardown(void **state);
#define opened_test(function) cmocka_unit_test_teardown(function, opened_teardown)

void opened_assert_error(const char *part);
