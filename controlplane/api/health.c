#include "controlplane/api/health.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/engine.h"

const char *daemon_fault(const struct api *api)
{
    g_autofree char *trouble = api->cluster ? site_trouble(api) : NULL;

    if (!engine_has_catalog(api->engine))
        return "the catalog has failed; see `spate status`";
    return trouble ? "this member is cut off from its cluster; see `spate status`" : NULL;
}
