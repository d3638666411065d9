#include "controlplane/config/mongodb_address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static void the_driver_gets_its_own_parts(void **state)
{
    struct mongodb_address *address = mongodb_address_parse(
        "mongodb://me%40x@a:1,[::1]:2/meta.fs.f%C3%BCles?Key=value.name&replicaSet=rs&"
        "bucket=value.names&password_file=/a%20b&tls=true&",
        NULL);

    (void)state;
    assert_string_equal(address->driver_url,
                        "mongodb://me%40x@a:1,[::1]:2/meta?replicaSet=rs&tls=true");
    assert_string_equal(address->database, "meta");
    assert_string_equal(address->collection, "fs.füles");
    assert_string_equal(address->key_field, "value.name");
    assert_string_equal(address->bucket_field, "value.names");
    assert_string_equal(address->password_file, "/a b");
    mongodb_address_free(address);
}

static void options_have_defaults(void **state)
{
    struct mongodb_address *address = mongodb_address_parse("mongodb+srv://db.x.test/a.b", NULL);

    (void)state;
    assert_string_equal(address->key_field, "key");
    assert_null(address->bucket_field);
    mongodb_address_free(address);
}

static void an_unfit_url_gets_its_cause_and_keeps_its_secret(void **state)
{
    static const char *const cases[][2] = {
        {"me:s3cret@h/a.b", "no password"},
        {"me:1/s3cret.x@h/a.b", "no password"},
        {"me:1?s3cret=x@h/a.b", "no password"},
        {"me@s3cret@h/a.b", "no password"},
        {"h/a.b?password=s3cret", "no secret"},
        {"h/a.b?tlsCertificateKeyFilePassword=s3cret", "no secret"},
        {"h/a.b?authMechanismProperties=AWS_SESSION_TOKEN:s3cret", "no secret"},
        {"h/a.b?s3cret", "NAME=VALUE"},
        {"h/a.b?key=%ff", "NAME=VALUE"},
        {"h/a.b?key=a%00", "NAME=VALUE"},
        {"h/a.b?buckt=x", "no option \"buckt\""},
        {"h/a.b?readPreference=secondary", "no option"},
        {"h/a.b?key=x&KEY=y", "twice"},
        {"h/a.b?key=x..y", "key= takes"},
        {"h/a.b?bucket=$x", "bucket= takes"},
        {"h/a.b?key=x.y&bucket=x", "two fields"},
        {"h/a.b?tlsCAFile=ca.pem", "absolute"},
        {"h/a.b?password_file=/p", "needs a user"},
        {"me@h/a.b", "add password_file"},
        {"h", "no collection"},
        {"h/a?key=x.y", "no collection"},
        {"h/a.", "no collection"},
        {"h/a.$b", "does not allow"},
        {"/a.b", "not valid"},
        {"h:99999/a.b", "not valid"},
        {"h/a.b?tls=perhaps", "not valid"},
        {"h/a.b?socketTimeoutMS=soon", "milliseconds"},
        {"h/a.b?socketTimeoutMS=-1", "milliseconds"},
        {"h/a.b?serverSelectionTimeoutMS=0", "milliseconds"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *url = g_strconcat("mongodb://", cases[i][0], NULL);
        g_autoptr(GError) error = NULL;

        if (mongodb_address_parse(url, &error))
            fail_msg("%s is taken", url);
        else if (!strstr(error->message, cases[i][1]) || strstr(error->message, "s3cret"))
            fail_msg("%s: %s", url, error->message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_gets_its_own_parts),
        cmocka_unit_test(options_have_defaults),
        cmocka_unit_test(an_unfit_url_gets_its_cause_and_keeps_its_secret),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
