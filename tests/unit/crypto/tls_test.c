#include "crypto/tls.h"

#include "tests/unit/crypto/harness.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>

struct end {
    struct site_key *key;
    struct public_key pinned;
    struct tls_pin pin;
    SSL_CTX *context;
    SSL *session;
    unsigned long error;
};

struct ends {
    struct end dialler, listener;
};

static bool is_pinned(void *context, const struct public_key *key)
{
    return memcmp(context, key, sizeof(*key)) == 0;
}

static void set_up_end(struct end *end)
{
    end->key = site_key_generate();
    end->context = tls_context_new(end->key);
    end->pin = (struct tls_pin){is_pinned, &end->pinned};
}

static int set_up(void **state)
{
    struct ends *ends = g_new0(struct ends, 1);

    set_up_end(&ends->dialler);
    set_up_end(&ends->listener);
    ends->dialler.pinned = *site_key_public(ends->listener.key);
    ends->listener.pinned = *site_key_public(ends->dialler.key);
    *state = ends;
    return 0;
}

static void tear_down_end(struct end *end)
{
    SSL_free(end->session);
    SSL_CTX_free(end->context);
    site_key_free(end->key);
}

static int tear_down(void **state)
{
    g_autofree struct ends *ends = *state;

    tear_down_end(&ends->dialler);
    tear_down_end(&ends->listener);
    return 0;
}

static void start_session(struct end *end, BIO *wire, bool dialling)
{
    SSL_free(end->session);
    end->session = tls_session_new(end->context, &end->pin, dialling);
    SSL_set_bio(end->session, wire, wire);
}

static void step(struct end *end)
{
    char byte;

    if (end->error == 0 && SSL_read(end->session, &byte, 1) <= 0)
        end->error = ERR_peek_error();
    ERR_clear_error();
}

/* Whether both ends are content. */
static bool shake_hands(struct ends *ends)
{
    BIO *one, *other;

    assert_true(BIO_new_bio_pair(&one, 0, &other, 0));
    start_session(&ends->dialler, one, true);
    start_session(&ends->listener, other, false);
    for (unsigned flight = 0; flight < 4; flight++) {
        step(&ends->dialler);
        step(&ends->listener);
    }
    return ends->dialler.error == 0 && ends->listener.error == 0 &&
           SSL_is_init_finished(ends->listener.session);
}

static void assert_no_secrets(const struct end *end)
{
    struct seal_secret send, receive;

    assert_int_equal(tls_export_secrets(end->session, 0, &send, &receive), -EPROTO);
}

static void each_session_direction_and_connection_has_its_own_secret(void **state)
{
    struct ends *ends = *state;
    struct seal_secret all[8], *next = all;

    for (unsigned session = 0; session < 2; session++) {
        assert_true(shake_hands(ends));
        for (uint32_t connection = 0; connection < 2; connection++, next += 2) {
            struct seal_secret mirrored[2];

            assert_int_equal(tls_export_secrets(ends->dialler.session, connection, next, next + 1),
                             0);
            assert_int_equal(
                tls_export_secrets(ends->listener.session, connection, mirrored + 1, mirrored), 0);
            assert_memory_equal(next, mirrored, sizeof(mirrored));
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        for (size_t j = 0; j < i; j++)
            assert_memory_not_equal(&all[i], &all[j], sizeof(all[i]));
}

static void a_session_cannot_be_resumed(void **state)
{
    struct ends *ends = *state;

    assert_true(shake_hands(ends));
    assert_int_equal(SSL_version(ends->dialler.session), TLS1_3_VERSION);
    assert_false(SSL_SESSION_is_resumable(SSL_get0_session(ends->dialler.session)));
}

static void an_unknown_dialler_is_refused_and_told(void **state)
{
    struct ends *ends = *state;

    ends->listener.pinned.bytes[31] ^= 1;
    assert_false(shake_hands(ends));
    assert_true(tls_error_is_distrust(ends->dialler.error));
    assert_false(tls_error_is_distrust(ends->listener.error));
    assert_no_secrets(&ends->listener);
}

static void a_wrong_listener_is_refused_and_never_sees_our_key(void **state)
{
    struct ends *ends = *state;

    ends->dialler.pinned.bytes[0] ^= 1;
    assert_false(shake_hands(ends));
    assert_true(tls_error_is_distrust(ends->listener.error));
    assert_null(SSL_get0_peer_certificate(ends->listener.session));
    assert_no_secrets(&ends->dialler);
}

static void a_dialler_without_a_key_is_refused(void **state)
{
    struct ends *ends = *state;

    SSL_CTX_free(ends->dialler.context);
    ends->dialler.context = SSL_CTX_new(TLS_method());
    assert_false(shake_hands(ends));
    assert_int_equal(ERR_GET_REASON(ends->listener.error), SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE);
    assert_no_secrets(&ends->listener);
}

static void a_trusted_public_key_without_its_private_half_is_refused(void **state)
{
    struct ends *ends = *state;
    struct site_key *trusted = site_key_generate();
    X509 *certificate = SSL_CTX_get0_certificate(ends->dialler.context);

    ends->listener.pinned = *site_key_public(trusted);
    assert_true(X509_set_pubkey(certificate, site_key_private(trusted)));
    assert_true(X509_sign(certificate, site_key_private(ends->dialler.key), NULL));
    assert_false(shake_hands(ends));
    assert_int_equal(ERR_GET_REASON(ends->listener.error), SSL_R_BAD_SIGNATURE);
    assert_no_secrets(&ends->listener);
    site_key_free(trusted);
}

static void tls_1_2_is_refused(void **state)
{
    struct ends *ends = *state;

    SSL_CTX_set_min_proto_version(ends->dialler.context, TLS1_2_VERSION);
    SSL_CTX_set_max_proto_version(ends->dialler.context, TLS1_2_VERSION);
    assert_false(shake_hands(ends));
    assert_int_equal(ERR_GET_REASON(ends->listener.error), SSL_R_UNSUPPORTED_PROTOCOL);
}

#define ends_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ends_test(each_session_direction_and_connection_has_its_own_secret),
        ends_test(a_session_cannot_be_resumed),
        ends_test(an_unknown_dialler_is_refused_and_told),
        ends_test(a_wrong_listener_is_refused_and_never_sees_our_key),
        ends_test(a_dialler_without_a_key_is_refused),
        ends_test(a_trusted_public_key_without_its_private_half_is_refused),
        ends_test(tls_1_2_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
