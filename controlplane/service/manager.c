#include "controlplane/service/manager.h"

#include <systemd/sd-daemon.h>

void manager_tell_starting(void)
{
    sd_notify(false, "STATUS=Opening the catalog and the ports");
}

void manager_tell_config(const struct config *config)
{
    sd_notifyf(false, "STATUS=Site %s; peers: %u, stores: %u, tasks: %u", config->site,
               config->peers->len, config->stores->len, config->tasks->len);
}

void manager_tell_ready(void)
{
    sd_notify(false, "READY=1");
}

void manager_tell_stopping(void)
{
    sd_notify(false, "STOPPING=1\nSTATUS=Closing the stores");
}
