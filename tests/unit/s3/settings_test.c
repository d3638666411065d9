/* Credentials and endpoints, from AWS's variables and files. Nothing here makes a request. */
#include "controlplane/store/s3/credentials.h"
#include "controlplane/store/s3/endpoint.h"

#include <glib/gstdio.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define KEYS "aws_access_key_id = id\naws_secret_access_key = se#cr;et\n"

static char *folder, *keys_path, *config_path, *program_path;

static int set_up(void **state)
{
    g_auto(GStrv) names = g_listenv();
    (void)state;
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "AWS_") || g_str_has_prefix(*name, "SPATE_S3_"))
            g_unsetenv(*name);
    }
    folder = g_dir_make_tmp("spate-test-XXXXXX", NULL);
    g_setenv("AWS_SHARED_CREDENTIALS_FILE", keys_path = g_build_filename(folder, "k", NULL), true);
    g_setenv("AWS_CONFIG_FILE", config_path = g_build_filename(folder, "c", NULL), true);
    program_path = g_build_filename(folder, "a program", NULL);
    return 0;
}

static int tear_down(void **state)
{
    char *paths[] = {keys_path, config_path, program_path, folder};
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_remove(paths[i]);
        g_free(paths[i]);
    }
    return 0;
}

static void save_bytes(const char *path, const char *bytes, size_t length)
{
    assert_true(
        g_file_set_contents_full(path, bytes, length, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
}

static void save(const char *path, const char *text)
{
    save_bytes(path, text, strlen(text));
}

static void assert_holds(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" lacks \"%s\"", text, words);
}

/* `expected` is "ID SECRET TOKEN.", or a part of the error. */
static void assert_keys(const char *profile, const char *expected)
{
    g_autoptr(GError) error = NULL;
    struct keyring *keyring = keyring_new(profile);
    struct credentials *found = keyring_get(keyring, NULL, &error);
    g_autofree char *text = found ? g_strdup_printf("%s %s %s.", found->key_id, found->secret,
                                                    found->token ? found->token : "-")
                                  : g_strdup(error->message);
    assert_holds(text, expected);
    assert_true(found || !strstr(text, "se#cr"));
    credentials_unref(found);
    keyring_free(keyring);
}

static void reads_files_as_people_save_them(void **state)
{
    static const char *const files[] = {
        "[default]\n" KEYS,
        "\xef\xbb\xbf[default]\r\naws_access_key_id=id\r\n\r\naws_secret_access_key=se#cr;et",
        "[default]\raws_access_key_id=id\raws_secret_access_key=se#cr;et\r",
        "# mine\n[ default ] ; all\n  AWS_ACCESS_KEY_ID = id # old\n  aws_secret_access_key\t=\t"
        "\"se#cr;et\"  \n;aws_session_token = no\n",
        "[other]\naws_session_token = no\n[default]\ns3 =\n  aws_session_token = no\n" KEYS
        "[default2]\naws_access_key_id = no\n",
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        save(keys_path, files[i]);
        assert_keys(NULL, "id se#cr;et -.");
    }
    size_t length;
    g_autofree char *wide = g_convert(files[0], -1, "UTF-16", "UTF-8", NULL, &length, NULL);
    save_bytes(keys_path, wide, length);
    assert_keys(NULL, "id se#cr;et -.");
}

static void prefers_a_named_profile_then_variables_then_files(void **state)
{
    (void)state;
    save(config_path, "[profile work]\n" KEYS "aws_session_token = token\n[default]\n" KEYS);
    save(keys_path, "[default]\naws_access_key_id = mine\n");
    assert_keys(NULL, "mine se#cr;et -.");
    g_setenv("AWS_PROFILE", "work", true);
    assert_keys(NULL, "id se#cr;et token.");
    g_setenv("AWS_ACCESS_KEY_ID", "set", true);
    assert_keys(NULL, "AWS variables lack the secret access key");
    g_setenv("AWS_SECRET_ACCESS_KEY", "hush\r", true);
    assert_keys(NULL, "set hush -.");
    assert_keys("default", "mine se#cr;et -.");
}

static void names_what_is_wrong_with_credentials(void **state)
{
    (void)state;
    assert_keys(NULL, "the daemon has no credentials");
    assert_keys("a\nb", "no profile 'a\\nb'");
    save(config_path, "[profile bare]\nregion = x\n[profile role]\nrole_arn = arn\n" KEYS
                      "[profile blank]\n" KEYS "aws_session_token = a b\n");
    assert_keys("bare", "profile 'bare' has no credentials");
    assert_keys("role", "names a role");
    assert_keys("blank", "hold a blank");
    g_setenv("AWS_CONFIG_FILE", folder, true);
    assert_keys(NULL, "is not a regular file");
}

static void reads_the_file_again_when_refused(void **state)
{
    struct keyring *keyring = keyring_new(NULL);
    (void)state;
    save(keys_path, "[default]\n" KEYS);
    struct credentials *old = keyring_get(keyring, NULL, NULL);
    struct credentials *same = keyring_get(keyring, old, NULL);
    assert_ptr_equal(same, old);
    save(keys_path, "[default]\n" KEYS "aws_session_token = fresh\n");
    struct credentials *fresh = keyring_get(keyring, old, NULL);
    assert_string_equal(fresh->token, "fresh");
    credentials_unref(old);
    credentials_unref(same);
    credentials_unref(fresh);
    keyring_free(keyring);
}

static void runs_a_credential_process(void **state)
{
    static const char *const cases[][2] = {
        {"echo '{\"Version\": 1, \"AccessKeyId\": \"'$1'\", \"SecretAccessKey\": \"s\", "
         "\"SessionToken\": \"t\", \"Expiration\": \"2100-01-01T00:00:00Z\"}'",
         "word s t."},
        {"echo '{\"Version\": 1, \"AccessKeyId\": \"id\"}'", "lack the secret"},
        {"echo 'se#cr;et'", "does not print credentials"},
        {"echo 'se#cr;et'; exit 3", "credential_process of profile 'default' failed"},
        {"exec yes", "prints more than"},
        {"echo '{\"Version\": 1, \"AccessKeyId\": \"'$(umask)'\", \"SecretAccessKey\": \"s\"}'",
         "0077 s"},
    };
    g_autofree char *config =
        g_strdup_printf("[default]\ncredential_process = sh \"%s\" word\n", program_path);
    (void)state;
    save(config_path, config);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        save(program_path, cases[i][0]);
        assert_keys(NULL, cases[i][1]);
    }
    save(config_path, "[default]\ncredential_process = \"/no such/program\"\n");
    assert_keys(NULL, "cannot be run: No such file");
}

/* `expected` is "URL REGION.", or a part of the error. */
static void assert_endpoint(const char *bucket, const char *url, const char *expected)
{
    g_autoptr(GError) error = NULL;
    struct endpoint *found =
        endpoint_find(bucket, &(struct bucket_access){.endpoint = (char *)url}, &error);
    g_autofree char *text =
        found ? g_strdup_printf("%s%s %s.", found->origin, found->path, found->region)
              : g_strdup(error->message);
    assert_holds(text, expected);
    assert_null(strstr(text, "hush"));
    endpoint_free(found);
}

static void puts_the_bucket_in_the_host_or_the_path(void **state)
{
    static const char *const cases[][3] = {
        {"logs", NULL, "https://logs.s3.us-east-1.amazonaws.com us"},
        {"my.logs", NULL, "https://s3.us-east-1.amazonaws.com/my.logs us"},
        {"Old_Logs", NULL, "https://s3.us-east-1.amazonaws.com/Old_Logs us"},
        {"logs", "https://logs.s3.example.com:443/", "https://logs.s3.example.com us"},
        {"logs", "HTTP://S3.example.com:9000", "http://s3.example.com:9000/logs us"},
        {"minio", "http://minio.test", "http://minio.test/minio us"},
        {"127", "http://127.0.0.1:81", "http://127.0.0.1:81/127 us"},
        {"logs", "http://[::1]:81", "http://[::1]:81/logs us"},
        {"logs", "s3.example.com", "not a server's URL"},
        {"logs", "ftp://s3.example.com", "not a server's URL"},
        {"logs", "https://s3.example.com/logs", "not a server's URL"},
        {"logs", "https://me:hush@s3.example.com", "not a server's URL"},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_endpoint(cases[i][0], cases[i][1], cases[i][2]);
}

static void takes_endpoint_and_region_from_variables_and_files(void **state)
{
    (void)state;
    save(config_path, "[default]\nregion = cn-north-1\ns3 =\n  addressing_style = path\n");
    assert_endpoint("logs", NULL, "https://s3.cn-north-1.amazonaws.com.cn/logs cn-north-1.");
    save(config_path, "[default]\nendpoint_url = http://all.test\nservices = own\ns3 =\n"
                      "  addressing_style = virtual\nregion = r1\n"
                      "[services own]\ns3 =\n  endpoint_url = http://own.test\n");
    assert_endpoint("logs", NULL, "http://logs.own.test r1.");
    g_setenv("AWS_ENDPOINT_URL", "http://set.test", true);
    g_setenv("AWS_DEFAULT_REGION", "r2", true);
    assert_endpoint("logs", NULL, "http://logs.set.test r2.");
    assert_endpoint("logs", "http://given.test", "http://logs.given.test r2.");
    g_setenv("SPATE_S3_TIMEOUT", "soon", true);
    assert_endpoint("logs", NULL, "SPATE_S3_TIMEOUT must be");
    g_setenv("AWS_REGION", "example.com/", true);
    assert_endpoint("logs", NULL, "the region is not");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(reads_files_as_people_save_them, set_up, tear_down),
        cmocka_unit_test_setup_teardown(prefers_a_named_profile_then_variables_then_files, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(names_what_is_wrong_with_credentials, set_up, tear_down),
        cmocka_unit_test_setup_teardown(reads_the_file_again_when_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(runs_a_credential_process, set_up, tear_down),
        cmocka_unit_test_setup_teardown(puts_the_bucket_in_the_host_or_the_path, set_up, tear_down),
        cmocka_unit_test_setup_teardown(takes_endpoint_and_region_from_variables_and_files, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
