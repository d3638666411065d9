/* What systemd is told of the daemon's life. With no NOTIFY_SOCKET these do nothing. */
#pragma once

#include "controlplane/config/config.h"

void manager_tell_starting(void);
/* The line that `systemctl status` shows. */
void manager_tell_config(const struct config *config);
void manager_tell_ready(void);
void manager_tell_stopping(void);
