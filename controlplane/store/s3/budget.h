/*
 * The memory that all buckets of a site share for content: see store_set_memory(). Any thread.
 *
 * An account has room while it holds at most four times what nobody holds. So one alone gets four
 * fifths, and one that is stuck leaves something for the others.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Begins as all zeros, and must end so. Its fields are the budget's. */
struct budget_account {
    size_t held;
    size_t draining; /* of that: what comes back even if nothing more is taken */
};

size_t budget_limit(void);

/* Takes the bytes if there is room. */
bool budget_try(struct budget_account *account, size_t bytes);
/* Takes them even if there is none. */
void budget_force(struct budget_account *account, size_t bytes);
/* Waits for room, but only while something of this account is draining. */
void budget_take(struct budget_account *account, size_t bytes);
void budget_give(struct budget_account *account, size_t bytes);

/* Bytes that are held are draining from now on, until budget_drained() gives them back. */
void budget_drain(struct budget_account *account, size_t bytes);
void budget_drained(struct budget_account *account, size_t bytes);
