/*
 * TLS 1.3 between two sites. Each proves that it holds its site key, and a key is trusted only if
 * it is pinned: certificates merely carry keys. No session is ever resumed. The caller does the
 * I/O.
 */
#pragma once

#include "crypto/seal.h"
#include "crypto/site_key.h"

#include <openssl/ssl.h>
#include <stdbool.h>

struct tls_pin {
    /* Asked once, inside the handshake. The other end has proved the key only if that succeeds. */
    bool (*trusts)(void *context, const struct public_key *key);
    void *context;
};

/* For both dialling and listening. Keeps no pointer to `key`. NULL on failure; SSL_CTX_free() it.
 */
SSL_CTX *tls_context_new(const struct site_key *key);

/* `pin` must stay valid until the handshake ends. NULL on failure; SSL_free() it. */
SSL *tls_session_new(SSL_CTX *context, const struct tls_pin *pin, bool dialling);

/* Whether an error from OpenSSL's queue says that the other end does not trust our key. */
bool tls_error_is_distrust(unsigned long error);

/*
 * Secrets that exist only for this session, this direction and this `connection` of the link.
 * Returns 0, or -EPROTO if the handshake is not complete.
 */
int tls_export_secrets(SSL *session, uint32_t connection, struct seal_secret *send,
                       struct seal_secret *receive);
