#include "crypto/tls.h"

#include <endian.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <string.h>

enum {
    CERTIFICATES_SIZE_MAX = 4096,
};

static X509 *make_certificate(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_NAME *name = certificate ? X509_get_subject_name(certificate) : NULL;

    /* No clock matters: the dates are never checked. */
    if (name && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"spate", -1, -1, 0) &&
        X509_set_issuer_name(certificate, name) &&
        ASN1_TIME_set(X509_getm_notBefore(certificate), 0) &&
        ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") &&
        X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL))
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Takes the place of all of OpenSSL's checks of a chain. */
static int check_pin(X509_STORE_CTX *store, void *unused)
{
    (void)unused;
    SSL *session = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct tls_pin *pin = SSL_get_app_data(session);
    EVP_PKEY *presented = X509_get0_pubkey(X509_STORE_CTX_get0_cert(store));
    struct public_key key;

    if (presented && public_key_of(presented, &key) && pin->trusts(pin->context, &key))
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED); /* the alert is bad_certificate */
    return 0;
}

static bool restrict_context(SSL_CTX *context)
{
    /* Messages carry their lengths, so an end without close_notify hides nothing. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_max_cert_list(context, CERTIFICATES_SIZE_MAX);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, check_pin, NULL);
    return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_num_tickets(context, 0) &&
           SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384") &&
           SSL_CTX_set1_groups_list(context, "X25519") &&
           SSL_CTX_set1_sigalgs_list(context, "ed25519");
}

SSL_CTX *tls_context_new(const struct site_key *key)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    X509 *certificate = make_certificate(site_key_private(key));

    if (!context || !certificate || !restrict_context(context) ||
        !SSL_CTX_use_cert_and_key(context, certificate, site_key_private(key), NULL, 1)) {
        ERR_clear_error();
        SSL_CTX_free(context);
        context = NULL;
    }
    X509_free(certificate);
    return context;
}

SSL *tls_session_new(SSL_CTX *context, const struct tls_pin *pin, bool dialling)
{
    SSL *session = SSL_new(context);

    if (!session || !SSL_set_app_data(session, pin)) {
        SSL_free(session);
        return NULL;
    }
    if (dialling)
        SSL_set_connect_state(session);
    else
        SSL_set_accept_state(session);
    return session;
}

bool tls_error_is_distrust(unsigned long error)
{
    return ERR_GET_LIB(error) == ERR_LIB_SSL &&
           ERR_GET_REASON(error) == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE;
}

static bool export_secret(SSL *session, bool from_listener, uint32_t connection,
                          struct seal_secret *secret)
{
    const char *label = from_listener ? "EXPORTER-spate listener" : "EXPORTER-spate dialler";
    uint32_t context = htobe32(connection);

    return SSL_export_keying_material(session, secret->bytes, sizeof(secret->bytes), label,
                                      strlen(label), (const uint8_t *)&context, sizeof(context),
                                      1) == 1;
}

int tls_export_secrets(SSL *session, uint32_t connection, struct seal_secret *send,
                       struct seal_secret *receive)
{
    bool listening = SSL_is_server(session);

    if (!SSL_is_init_finished(session) || !export_secret(session, listening, connection, send) ||
        !export_secret(session, !listening, connection, receive))
        return -EPROTO;
    return 0;
}
