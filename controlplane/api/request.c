#include "controlplane/api/request.h"

#include "controlplane/config/validate.h"

void request_refuse(const struct request *request, const GError *error)
{
    rpc_fail(request->call, CONTROL_REFUSED, "%s", error->message);
}

bool request_decode(const struct request *request, const char *format, ...)
{
    json_error_t fault;
    va_list arguments;

    va_start(arguments, format);
    int result = json_vunpack_ex(request->parameters, &fault, 0, format, arguments);
    va_end(arguments);
    if (result != 0)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS, "wrong parameters: %s", fault.text);
    return result == 0;
}

const void *request_require(const struct request *request, const struct entry_kind *kind,
                            const char *name)
{
    g_autoptr(GError) error = NULL;
    const void *entry = config_require(kind, request->config, name, &error);

    if (!entry)
        request_refuse(request, error);
    return entry;
}

void request_reply_with_entry(const struct request *request, const void *entry, const GError *error)
{
    if (entry)
        rpc_reply(request->call, entry_to_json(request->kind, entry, ENTRY_SHOWN));
    else
        request_refuse(request, error);
}

const struct store_config *request_require_keys(const struct request *request, const char *name)
{
    const struct store_config *store = request_require(request, &store_entries, name);

    if (!store || !store_is_volume(store->location))
        return store;
    rpc_fail(request->call, CONTROL_REFUSED,
             "store %s is a volume, which has no keys, conflicts or history; see `spate status`, "
             "or compare its copies with `spate verify`",
             name);
    return NULL;
}
