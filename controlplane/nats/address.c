#include "controlplane/nats/address.h"

#include "controlplane/base/error.h"

#include <stddef.h>
#include <string.h>

#define LETTERS_AND_DIGITS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

enum {
    USUAL_PORT = 4222,
    SERVERS_MAX = 32,
    NAME_BYTES_MAX = 200,
    REPLICAS_MAX = 5,
};

static const struct url_option {
    const char *name;
    size_t offset;
    bool is_file;
    bool is_for_feed;
} OPTIONS[] = {
    {"subject", offsetof(struct nats_address, subject), .is_for_feed = true},
    {"consumer", offsetof(struct nats_address, consumer), .is_for_feed = true},
    {"user", offsetof(struct nats_address, user), .is_file = false},
    {"password_file", offsetof(struct nats_address, password_file), .is_file = true},
    {"token_file", offsetof(struct nats_address, token_file), .is_file = true},
    {"creds_file", offsetof(struct nats_address, creds_file), .is_file = true},
    {"ca_file", offsetof(struct nats_address, ca_file), .is_file = true},
    {"cert_file", offsetof(struct nats_address, cert_file), .is_file = true},
    {"key_file", offsetof(struct nats_address, key_file), .is_file = true},
};

static char **value_of(struct nats_address *address, const struct url_option *option)
{
    return G_STRUCT_MEMBER_P(address, option->offset);
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == 0;
}

/* Always with a host and a port: libnats would put localhost in place of a missing one. */
static char *server_url(const char *server)
{
    g_autofree char *url = g_strconcat("nats://", server, NULL);
    g_autofree char *host = NULL;
    int port;

    if (!consists_of(server, LETTERS_AND_DIGITS "-_.:[]") ||
        !g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, &port, NULL) || !*host ||
        port == 0 || (strchr(host, ':') && *server != '['))
        return NULL;
    return g_uri_join(G_URI_FLAGS_NONE, "nats", NULL, host, port < 0 ? USUAL_PORT : port, "", NULL,
                      NULL);
}

static bool take_servers(struct nats_address *address, const char *list, GError **error)
{
    address->servers = g_strsplit(list, ",", -1);
    if (!address->servers[0] || g_strv_length(address->servers) > SERVERS_MAX)
        return error_set(error, "a NATS URL names 1 to %d servers, as in nats://one,two:4222",
                         SERVERS_MAX);
    for (char **server = address->servers; *server; server++) {
        char *url = server_url(*server);

        if (!url)
            return error_set(error, "server %td of the NATS URL is not HOST or HOST:PORT",
                             server - address->servers + 1);
        g_free(*server);
        *server = url;
    }
    return true;
}

static bool is_plain(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at == ' ' || g_ascii_iscntrl(*at))
            return false;
    return *text && strlen(text) <= NAME_BYTES_MAX && g_utf8_validate(text, -1, NULL);
}

static bool check_name(const char *name, const char *what, GError **error)
{
    return (is_plain(name) && !strpbrk(name, ".*>/\\\"")) ||
           error_set(error,
                     "the name of a NATS %s has 1 to %d bytes, with no space and none of .*>/\\\"",
                     what, NAME_BYTES_MAX);
}

static bool is_subject(const char *subject)
{
    g_auto(GStrv) tokens = g_strsplit(subject, ".", -1);

    for (char **token = tokens; *token; token++)
        if (!**token || (strcmp(*token, ">") == 0 && token[1]))
            return false;
    return is_plain(subject) && !strpbrk(subject, "\\\"");
}

static bool take_stream(struct nats_address *address, const char *path, enum nats_use use,
                        GError **error)
{
    if (use == NATS_FOR_CLUSTER)
        return !*path || error_set(error, "a cluster's NATS URL names no stream; end it after the "
                                          "servers, or go on with ? and options");
    if (!*path)
        return error_set(error, "the NATS URL names no stream; write nats://HOST/STREAM");
    address->stream = g_uri_unescape_string(path, NULL);
    return check_name(address->stream ?: "", "stream", error);
}

static bool take_replicas(struct nats_address *address, const char *value, GError **error)
{
    guint64 replicas;

    if (address->replicas ||
        !g_ascii_string_to_unsigned(value, 10, 1, REPLICAS_MAX, &replicas, NULL))
        return error_set(error, "give replicas= once in the NATS URL, from 1 to %d", REPLICAS_MAX);
    address->replicas = (unsigned)replicas;
    return true;
}

static bool refuse_option(enum nats_use use, GError **error)
{
    g_autoptr(GString) known = g_string_new(use == NATS_FOR_CLUSTER ? " replicas" : "");

    for (size_t i = 0; i < G_N_ELEMENTS(OPTIONS); i++)
        if (use == NATS_FOR_FEED || !OPTIONS[i].is_for_feed)
            g_string_append_printf(known, " %s", OPTIONS[i].name);
    return error_set(error, "the NATS URL has an unknown option; it takes NAME=VALUE for:%s",
                     known->str);
}

static bool take_option(struct nats_address *address, const char *text, enum nats_use use,
                        GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);

    if (g_strv_length(parts) != 2)
        return refuse_option(use, error);
    if (use == NATS_FOR_CLUSTER && strcmp(parts[0], "replicas") == 0)
        return take_replicas(address, parts[1], error);
    for (const struct url_option *option = OPTIONS; option < OPTIONS + G_N_ELEMENTS(OPTIONS);
         option++) {
        char **value = value_of(address, option);

        if (strcmp(parts[0], option->name) != 0 || (option->is_for_feed && use != NATS_FOR_FEED))
            continue;
        if (*value)
            return error_set(error, "the NATS URL has %s= twice", option->name);
        *value = g_uri_unescape_string(parts[1], NULL);
        if (!*value || !**value || !g_utf8_validate(*value, -1, NULL))
            return error_set(error, "%s= in the NATS URL is empty or wrongly %%-encoded",
                             option->name);
        return !option->is_file || g_path_is_absolute(*value) ||
               error_set(error, "%s= in the NATS URL must be an absolute path", option->name);
    }
    return refuse_option(use, error);
}

static bool take_options(struct nats_address *address, const char *query, enum nats_use use,
                         GError **error)
{
    g_auto(GStrv) options = g_strsplit(query, "&", -1);

    for (char **option = options; *option; option++)
        if (**option && !take_option(address, *option, use, error))
            return false;
    return true;
}

static bool check_options(const struct nats_address *address, GError **error)
{
    if (!address->user != !address->password_file)
        return error_set(error, "user= and password_file= go together in a NATS URL");
    if (!address->cert_file != !address->key_file)
        return error_set(error, "cert_file= and key_file= go together in a NATS URL");
    if (!!address->user + !!address->token_file + !!address->creds_file > 1)
        return error_set(error, "a NATS URL takes only one of user=, token_file= and creds_file=");
    if (address->subject && !is_subject(address->subject))
        return error_set(error, "subject= in the NATS URL is no subject, such as events.photos.>");
    return !address->consumer || check_name(address->consumer, "consumer", error);
}

static bool take_url(struct nats_address *address, const char *url, enum nats_use use,
                     GError **error)
{
    address->needs_tls = g_str_has_prefix(url, "tls://");
    if (!address->needs_tls && !g_str_has_prefix(url, "nats://"))
        return error_set(error, "a NATS URL begins with nats:// or tls://");

    g_autofree char *servers = g_strdup(strstr(url, "//") + 2);
    char *query = servers;
    char *path = strsep(&query, "?");

    if (strchr(path, '@'))
        return error_set(error, "a NATS URL must hold no user, password or token; give "
                                "?user=NAME&password_file=FILE, token_file= or creds_file=");
    strsep(&path, "/");
    if (!take_servers(address, servers, error) || !take_stream(address, path ?: "", use, error) ||
        !take_options(address, query ?: "", use, error))
        return false;
    address->needs_tls |= address->ca_file || address->cert_file;
    return check_options(address, error);
}

struct nats_address *nats_address_parse(const char *url, enum nats_use use, GError **error)
{
    struct nats_address *address = g_new0(struct nats_address, 1);

    if (take_url(address, url, use, error))
        return address;
    nats_address_free(address);
    return NULL;
}

struct nats_address *nats_address_copy(const struct nats_address *address)
{
    struct nats_address *copy = g_memdup2(address, sizeof(*address));

    copy->servers = g_strdupv(address->servers);
    copy->stream = g_strdup(address->stream);
    for (size_t i = 0; i < G_N_ELEMENTS(OPTIONS); i++)
        *value_of(copy, &OPTIONS[i]) = g_strdup(*value_of(copy, &OPTIONS[i]));
    return copy;
}

void nats_address_free(struct nats_address *address)
{
    if (!address)
        return;
    g_strfreev(address->servers);
    g_free(address->stream);
    for (size_t i = 0; i < G_N_ELEMENTS(OPTIONS); i++)
        g_free(*value_of(address, &OPTIONS[i]));
    g_free(address);
}
