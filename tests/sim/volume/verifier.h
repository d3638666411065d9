/* Verifies, one at a time, and damage for them to find. */
#pragma once

#include "tests/sim/volume/site.h"

enum verify_outcome {
    VERIFY_RUNNING,
    VERIFY_FAILED, /* or it was cut short */
    VERIFY_DONE,
};

void verifier_begin(void);
/* Does nothing while one runs. It may report only what was damaged, and must report all of that. */
void verifier_start(struct site *primary, unsigned replica, enum mirror_repair repair);
enum verify_outcome verifier_outcome(void);
void verifier_cancel(struct site *primary, unsigned replica);
void verifier_forget(const struct site *site);

void damage_cell(struct site *site, size_t index);
bool is_damaged(const struct site *site);
