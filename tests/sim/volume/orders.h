/* An operator's orders. One that a crash cuts short is given again when the site is back. */
#pragma once

#include "tests/sim/volume/site.h"

enum order {
    ORDER_NONE,
    ORDER_GROW,
    ORDER_PROMOTE,
    ORDER_FORCE,
    ORDER_DEMOTE,
    ORDER_DISCARD,
};

void orders_begin(void);
/* Does nothing unless the site is up and has no other order. `size` is for ORDER_GROW. */
void order_give(struct site *site, enum order order, uint64_t size);
void orders_resume(struct site *site);
/* An operator may take a while to give a demotion again. */
void orders_remind(struct site *site);
bool orders_are_pending(const struct site *site);
/* Why its last order failed, or NULL. */
const char *order_failure(const struct site *site);
