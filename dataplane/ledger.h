/* What the cores count, kept for the control thread to read. Any thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "dataplane/link/connection.h"

struct ledger;
struct ledger_page;

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* The page of one core's connections to a peer. It lasts as long as the ledger. */
struct ledger_page *ledger_page(struct ledger *ledger, const char *peer, unsigned core);

/* Enters the running totals of the current connection. */
void ledger_enter(struct ledger_page *page, const struct connection_statistics *totals);
/* That connection is over: the next one's totals add to it. */
void ledger_carry_forward(struct ledger_page *page);

/* For a datagram that reached no connection. */
void ledger_refuse(struct ledger *ledger, enum packet_refusal cause);

struct link_statistics ledger_statistics(struct ledger *ledger, const char *peer);
void ledger_refusals(struct ledger *ledger, uint64_t counts[PACKET_REFUSALS]);
