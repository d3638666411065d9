/*
 * Sends a master the sums of a base's blocks, as far as it has asked. A slave's signers take turns,
 * and keep to its stream's window. On the steward's thread.
 */
#pragma once

#include "controlplane/replica/arrival.h"

struct signer;

/* The base is what the arrival's op expects. */
struct signer *signer_new(const struct arrival *arrival, const struct sums_request *request);
/* Asks for more. False if the request is of another round, which needs another signer. */
bool signer_extend(struct signer *signer, const struct sums_request *request);
/* It sends no more, and frees itself. */
void signer_cancel(struct signer *signer);

/* The slave's stream has room again. */
void signers_go_on(struct slave *slave);
