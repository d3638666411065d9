/*
 * The file is one line with its format and the public word, then the private key as PKCS #8 PEM.
 * The word shows damage that would otherwise load as another key.
 */
#include "crypto/site_key.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "site.key"
/* A crash can leave it behind. Its key was never in use. */
#define NEXT_FILE_NAME FILE_NAME ".new"
#define FILE_TITLE "Spate site key, format "

enum {
    FILE_FORMAT = 1,
    FILE_SIZE_MAX = 1024,
    TITLE_LINE_SIZE = 128,
};

struct site_key {
    EVP_PKEY *private;
    struct public_key public;
    char word[PUBLIC_KEY_WORD_SIZE];
};

/* Takes `private`, which may be NULL. */
static struct site_key *wrap(EVP_PKEY *private)
{
    struct site_key *key = calloc(1, sizeof(*key));

    if (!key || !private || !public_key_of(private, &key->public)) {
        ERR_clear_error();
        EVP_PKEY_free(private);
        free(key);
        return NULL;
    }
    key->private = private;
    public_key_format(&key->public, key->word);
    return key;
}

struct site_key *site_key_generate(void)
{
    return wrap(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"));
}

void site_key_free(struct site_key *key)
{
    if (key)
        EVP_PKEY_free(key->private);
    free(key);
}

const char *site_key_word(const struct site_key *key)
{
    return key->word;
}

const struct public_key *site_key_public(const struct site_key *key)
{
    return &key->public;
}

EVP_PKEY *site_key_private(const struct site_key *key)
{
    return key->private;
}

static void format_title(const struct site_key *key, char line[TITLE_LINE_SIZE])
{
    (void)snprintf(line, TITLE_LINE_SIZE, FILE_TITLE "%d, %s\n", FILE_FORMAT, key->word);
}

/* `key` may be NULL, for want of memory. */
static int write_key(const struct site_key *key, int file)
{
    BIO *output = BIO_new_fd(file, BIO_NOCLOSE);
    char title[TITLE_LINE_SIZE];
    int result = -ENOMEM;

    if (key && output) {
        format_title(key, title);
        errno = EIO;
        bool written = BIO_puts(output, title) == (int)strlen(title) &&
                       PEM_write_bio_PrivateKey(output, key->private, NULL, NULL, 0, NULL, NULL) &&
                       fsync(file) == 0;
        result = written ? 0 : -errno;
    }
    ERR_clear_error();
    BIO_free(output);
    return result;
}

/* Publishes with link(), which never replaces: of two that race, both load the winner's key. */
static int create(const char *path)
{
    char temporary[PATH_MAX + sizeof(".XXXXXX")];

    (void)snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return -errno;
    struct site_key *key = site_key_generate();
    int result = write_key(key, file);
    site_key_free(key);
    if (result == 0 && link(temporary, path) != 0 && errno != EEXIST)
        result = -errno;
    unlink(temporary);
    close(file);
    return result;
}

static int sync_directory(const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return -errno;
    int result = fsync(directory) == 0 ? 0 : -errno;
    close(directory);
    return result;
}

static struct site_key *parse(const char *text)
{
    BIO *input = BIO_new_mem_buf(text, -1);
    /* An empty pass phrase, or OpenSSL would ask the terminal for one. */
    struct site_key *key = wrap(input ? PEM_read_bio_PrivateKey(input, NULL, NULL, "") : NULL);
    char title[TITLE_LINE_SIZE];

    BIO_free(input);
    if (!key)
        return NULL;
    format_title(key, title);
    if (strncmp(text, title, strlen(title)) != 0) {
        site_key_free(key);
        return NULL;
    }
    return key;
}

static bool is_newer_format(const char *text)
{
    return strncmp(text, FILE_TITLE, strlen(FILE_TITLE)) == 0 &&
           strtol(text + strlen(FILE_TITLE), NULL, 10) > FILE_FORMAT;
}

/* Returns NULL, or what is wrong. `text` starts out zeroed. */
static const char *read_private_file(const char *path, char text[FILE_SIZE_MAX])
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *problem = NULL;
    struct stat status;

    if (file < 0)
        return strerror(errno);
    if (fstat(file, &status) != 0 || read(file, text, FILE_SIZE_MAX - 1) < 0)
        problem = strerror(errno);
    else if (status.st_mode & (S_IRWXG | S_IRWXO))
        problem = "other users have access to it; run chmod 600 on it";
    close(file);
    return problem;
}

static const char *load(const char *path, struct site_key **key)
{
    char text[FILE_SIZE_MAX] = {0};
    const char *problem = read_private_file(path, text);

    if (!problem && is_newer_format(text))
        problem = "a newer version of Spate wrote it; upgrade this one";
    if (!problem) {
        *key = parse(text);
        if (!*key)
            problem = "it is damaged; restore it from a backup, or remove it to get a new key, "
                      "which every peer must then be given";
    }
    OPENSSL_cleanse(text, sizeof(text));
    return problem;
}

struct site_key *site_key_open(const char *home, char *error, size_t error_size)
{
    char path[PATH_MAX];
    struct stat status;
    struct site_key *key = NULL;
    int result = 0;

    if (snprintf(path, sizeof(path), "%s/" FILE_NAME, home) >= (int)sizeof(path))
        result = -ENAMETOOLONG;
    else if (lstat(path, &status) != 0 && errno == ENOENT)
        result = create(path);
    /* Also for a key that is there: its maker may have died before this step. */
    if (result == 0)
        result = sync_directory(home);
    if (result < 0) {
        (void)snprintf(error, error_size, "cannot create the site key %s: %s", path,
                       strerror(-result));
        return NULL;
    }
    const char *problem = load(path, &key);
    if (problem)
        (void)snprintf(error, error_size, "cannot use the site key %s: %s", path, problem);
    return key;
}

static int replace_file(const struct site_key *key, int home)
{
    unlinkat(home, NEXT_FILE_NAME, 0);
    int file = openat(home, NEXT_FILE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return -errno;
    int result = write_key(key, file);
    close(file);
    if (result == 0 && renameat(home, NEXT_FILE_NAME, home, FILE_NAME) != 0)
        result = -errno;
    if (result < 0)
        unlinkat(home, NEXT_FILE_NAME, 0);
    return result;
}

int site_key_rotate(struct site_key *key, int home, bool *is_replaced)
{
    struct site_key *other = site_key_generate();
    int result = replace_file(other, home);

    *is_replaced = other && result == 0;
    if (*is_replaced) {
        struct site_key old = *key;

        *key = *other;
        *other = old;
        result = fsync(home) == 0 ? 0 : -errno;
    }
    site_key_free(other);
    return result;
}
