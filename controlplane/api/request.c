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
