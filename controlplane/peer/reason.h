/* What an operator is told about a link that is down: why, and what to do. g_free() each text. */
#pragma once

#include "controlplane/peer/handshake.h"

/* A handshake with what should be the peer ended so. */
char *reason_for_handshake(const struct handshake_facts *facts, enum handshake_end end);

/* A handshake ended so with a caller that has not proved who it is. */
char *reason_for_stranger(const struct handshake_facts *facts, enum handshake_end end);

/* `error` is of getaddrinfo(). */
char *reason_for_lookup(const char *address, int error);

/* Names the ports of the link's connections that are not confirmed. */
char *reason_for_no_udp(const struct handshake *handshake, const struct link_statistics *link);

/* The same as the first and the last, for code. */
struct link_verdict verdict_for_handshake(const struct handshake_facts *facts,
                                          enum handshake_end end);
struct link_verdict verdict_for_no_udp(const struct handshake *handshake);
